//! What rank 0 lays down for the job: its id, its secret, and the settings that all must share.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use staunch_core::{Partition, Peer};
use staunch_pmi::Client;
use staunch_rails::{Directory, Host, RailsConfig, Secret, random_bytes};

use super::StartError;
use crate::Level;
use crate::settings::{self, Settings};

const KEY: &str = "staunch.job";

pub(crate) struct Terms {
    pub job: u64,
    pub secret: Secret,
    pub level: Level,
    pub deadline: Option<Duration>,
    pub partition: Partition,
}

impl Terms {
    /// Those of a new job, with no deadline.
    pub fn new(level: Level) -> Result<Self, StartError> {
        let no_randomness = |cause: io::Error| StartError::System("make the job's secret", cause);
        Ok(Self {
            job: random_bytes().map(u64::from_ne_bytes).map_err(no_randomness)?,
            secret: Secret::random().map_err(no_randomness)?,
            level,
            deadline: None,
            partition: Partition::Majority,
        })
    }

    /// The terms that this rank would lay down.
    pub fn propose(level: Level, settings: &Settings) -> Result<Self, StartError> {
        Ok(Self { deadline: settings.deadline, partition: settings.partition, ..Self::new(level)? })
    }

    /// For rank `me` of `size`.
    pub fn rails_config(
        &self,
        (me, size): (Peer, u32),
        host: &Arc<Host>,
        directory: Directory,
    ) -> RailsConfig {
        RailsConfig {
            me,
            size,
            job: self.job,
            secret: self.secret.clone(),
            rails: settings::RAILS.given(),
            devices: settings::DEVICE.given(),
            interfaces: settings::INTERFACE.given(),
            host: host.clone(),
            directory,
        }
    }

    /// Takes the id and the secret from rank 0, and checks that this rank was set up as that one was.
    pub fn settle(&mut self, launcher: &Client, rank: Peer) -> Result<(), StartError> {
        let shared = self.shared();
        if rank == 0 {
            let own = [self.job.to_string(), hex::encode(self.secret.reveal())];
            let fields: Vec<_> = shared.iter().map(|(_, value)| value.as_str()).collect();
            launcher.put_long(KEY, &hex::encode([fields.join("\n"), own.join("\n")].join("\n")))?;
        }
        if !launcher.is_newcomer() {
            launcher.barrier()?;
        }

        let text = launcher.get_long(KEY)?.and_then(|text| hex::decode(text).ok());
        let text = text.and_then(|bytes| String::from_utf8(bytes).ok()).unwrap_or_default();
        let mut fields = text.lines();
        let mut next = || fields.next().ok_or(StartError::Stranger(0));
        for (what, own) in shared {
            let first = next()?;
            if first != own {
                return Err(StartError::Mismatch { what, rank, first: first.into(), own });
            }
        }
        self.job = next()?.parse().map_err(|_| StartError::Stranger(0))?;
        let mut secret = [0; Secret::LEN];
        hex::decode_to_slice(next()?, &mut secret).map_err(|_| StartError::Stranger(0))?;
        self.secret = Secret::from_bytes(secret);
        Ok(())
    }

    /// The version comes first, since it decides what follows.
    fn shared(&self) -> [(&'static str, String); 7] {
        let deadline = self.deadline.map(|time| humantime::format_duration(time).to_string());
        [
            ("version of Staunch", env!("CARGO_PKG_VERSION").to_owned()),
            ("fault-tolerance level", format!("{:?}", self.level)),
            (settings::RAILS.name, settings::RAILS.word()),
            (settings::DEADLINE.name, deadline.unwrap_or_else(|| "never".into())),
            (settings::PARTITION.name, settings::PARTITION.word()),
            (settings::SPARES.name, settings::SPARES.word()),
            (settings::RESPAWN.name, settings::RESPAWN.word()),
        ]
    }

    /// The number under which this host's ranks meet. Other users can see it, and learn nothing.
    pub fn board(&self) -> u64 {
        let digest = self.secret.prove("board", &[settings::HOST.current().as_bytes()]);
        u128::from_le_bytes(digest) as u64
    }
}
