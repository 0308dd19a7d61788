//! Tells every rank which ranks share a host, in a number of reads that does not grow with the job.
//!
//! Each host's lowest rank lists its ranks. Rank 0 reads one list for each host and publishes the
//! map, which is all that the others read.

use staunch_core::{Hosts, Peer};
use staunch_pmi::Client;
use staunch_rails::Host;

use super::{StartError, runs};

const MAP_KEY: &str = "staunch.hosts";
const UNPLACED: u32 = u32::MAX;

fn list_key(lowest: Peer) -> String {
    format!("staunch.host.{lowest}")
}

/// Takes a barrier. The map can be read after the next.
pub(super) fn publish(launcher: &Client, host: &Host) -> Result<(), StartError> {
    if host.local_index() == 0 {
        let ranks: Vec<_> = host.local_ranks().collect();
        launcher.put_long(&list_key(launcher.rank()), &runs::encode(&ranks))?;
    }
    launcher.barrier()?;
    if launcher.rank() == 0 {
        launcher.put_long(MAP_KEY, &runs::encode(&gather(launcher)?))?;
    }
    Ok(())
}

/// Numbers the hosts in the order of their lowest ranks.
fn gather(launcher: &Client) -> Result<Vec<u32>, StartError> {
    let mut labels = vec![UNPLACED; launcher.size() as usize];
    let mut hosts = 0;
    for lowest in 0..launcher.size() {
        if labels[lowest as usize] != UNPLACED {
            continue;
        }
        let ranks = read_list(launcher, &list_key(lowest))?;
        let ranks = ranks.filter(|ranks| ranks.first() == Some(&lowest));
        for rank in ranks.ok_or(StartError::Stranger(lowest))? {
            let label = labels.get_mut(rank as usize).filter(|label| **label == UNPLACED);
            *label.ok_or(StartError::Stranger(lowest))? = hosts;
        }
        hosts += 1;
    }
    Ok(labels)
}

pub(super) fn read(launcher: &Client) -> Result<Hosts, StartError> {
    let labels = read_list(launcher, MAP_KEY)?;
    let labels = labels.filter(|labels| labels.len() == launcher.size() as usize);
    labels.map(Hosts::from_labels).ok_or(StartError::Stranger(0))
}

fn read_list(launcher: &Client, key: &str) -> Result<Option<Vec<u32>>, StartError> {
    Ok(launcher.get_long(key)?.and_then(|text| runs::decode(&text, launcher.size() as usize)))
}
