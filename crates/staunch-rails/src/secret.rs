//! What only a job's ranks know, and how they prove it without sending it.

use std::fs::File;
use std::io::Read;
use std::{fmt, io};

use hmac::{Hmac, Mac};
use rustix::rand::{GetRandomFlags, getrandom};
use sha2::Sha256;

/// The front half of an HMAC-SHA-256.
pub type Proof = [u8; 16];

/// A job's secret, which rank 0 makes and the launcher hands to the others.
#[derive(Clone)]
pub struct Secret([u8; Self::LEN]);

impl Secret {
    /// Its length in bytes.
    pub const LEN: usize = 32;

    /// A new one.
    pub fn random() -> io::Result<Self> {
        random_bytes().map(Self)
    }

    /// The one that [`Self::reveal`] gave.
    pub fn from_bytes(bytes: [u8; Self::LEN]) -> Self {
        Self(bytes)
    }

    /// Its bytes, for the launcher alone.
    pub fn reveal(&self) -> &[u8; Self::LEN] {
        &self.0
    }

    /// Shows that a holder of the secret made `parts`, for this `purpose` and no other.
    pub fn prove(&self, purpose: &str, parts: &[&[u8]]) -> Proof {
        let mut proof = Proof::default();
        let whole = self.mac(purpose, parts).finalize().into_bytes();
        proof.copy_from_slice(&whole[..size_of::<Proof>()]);
        proof
    }

    /// Checks a proof, in constant time.
    pub fn accepts(&self, purpose: &str, parts: &[&[u8]], proof: &Proof) -> bool {
        self.mac(purpose, parts).verify_truncated_left(proof).is_ok()
    }

    fn mac(&self, purpose: &str, parts: &[&[u8]]) -> Hmac<Sha256> {
        let mut mac = Hmac::new_from_slice(&self.0).expect("HMAC takes a key of any length");
        for part in [purpose.as_bytes()].iter().chain(parts) {
            // The lengths keep bytes from moving between parts.
            mac.update(&(part.len() as u64).to_le_bytes());
            mac.update(part);
        }
        mac
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Secret(..)")
    }
}

/// Bytes that no one can guess, for secrets and nonces. The kernel gives up to 256 in one piece.
pub fn random_bytes<const N: usize>() -> io::Result<[u8; N]> {
    const { assert!(N <= 256) };
    let mut bytes = [0; N];
    if rustix::io::retry_on_intr(|| getrandom(&mut bytes[..], GetRandomFlags::empty())).is_err() {
        File::open("/dev/urandom")?.read_exact(&mut bytes)?;
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proof_holds_for_its_own_secret_purpose_and_parts_only() {
        let (secret, other) = (Secret::random().unwrap(), Secret::random().unwrap());
        let proof = secret.prove("dial", &[b"ab", b"c"]);
        assert!(secret.accepts("dial", &[b"ab", b"c"], &proof));
        assert!(!other.accepts("dial", &[b"ab", b"c"], &proof));
        assert!(!secret.accepts("answer", &[b"ab", b"c"], &proof));
        assert!(!secret.accepts("dial", &[b"a", b"bc"], &proof));
    }
}
