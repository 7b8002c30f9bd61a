//! Password hashes: argon2id for new passwords, and RabbitMQ's salted digests for imported ones.

use std::fmt;

use argon2::{Algorithm, Argon2, Params, Version};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use md5::Md5;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256, Sha512};
use subtle::ConstantTimeEq;

use crate::base::Set;
use crate::wire::{ReplyCode, Result};

/// Starts the exported form of an argon2id hash, which no digest of RabbitMQ's matches in length.
const ARGON2_MARKER: &[u8] = b"$argon2id$";
const ALGORITHM_PREFIX: &str = "rabbit_password_hashing_";
const VERIFIED_PASSWORDS: usize = 16_384;

/// The default is no password, which nothing matches.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PasswordHash {
    scheme: Scheme,
    salt: Vec<u8>,
    digest: Vec<u8>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
enum Scheme {
    #[default]
    Sha256,
    Sha512,
    Md5,
    /// 19 MiB, two passes, one lane. The cost is not stored, so an import cannot raise it.
    Argon2id,
}

impl Scheme {
    fn salt_and_digest_bytes(self) -> (usize, usize) {
        match self {
            Self::Sha256 => (4, 32),
            Self::Sha512 => (4, 64),
            Self::Md5 => (4, 16),
            Self::Argon2id => (16, 32),
        }
    }

    fn digest(self, salt: &[u8], password: &[u8]) -> Vec<u8> {
        fn salted<D: Digest>(salt: &[u8], password: &[u8]) -> Vec<u8> {
            D::new().chain_update(salt).chain_update(password).finalize().to_vec()
        }
        match self {
            Self::Sha256 => salted::<Sha256>(salt, password),
            Self::Sha512 => salted::<Sha512>(salt, password),
            Self::Md5 => salted::<Md5>(salt, password),
            Self::Argon2id => {
                let mut digest = vec![0; self.salt_and_digest_bytes().1];
                let cost = Params::new(19 * 1024, 2, 1, None).expect("the cost is in range");
                Argon2::new(Algorithm::Argon2id, Version::V0x13, cost)
                    .hash_password_into(password, salt, &mut digest)
                    .expect("the lengths are in range");
                digest
            }
        }
    }
}

impl PasswordHash {
    /// Costly: keep it off the shards.
    pub fn new(password: &[u8]) -> Self {
        Self::with_salt(Scheme::Argon2id, &random::<16>(), password)
    }

    /// The hash of `guest`. Everybody knows that password, so nothing is spent on protecting it.
    pub fn guest() -> Self {
        Self::with_salt(Scheme::Sha256, &[0; 4], b"guest")
    }

    fn with_salt(scheme: Scheme, salt: &[u8], password: &[u8]) -> Self {
        Self { scheme, salt: salt.into(), digest: scheme.digest(salt, password) }
    }

    /// Takes the same time wherever the digests differ.
    pub fn verify(&self, password: &[u8]) -> bool {
        self.scheme.digest(&self.salt, password).ct_eq(&self.digest).into()
    }

    /// Whether [`Self::verify`] takes milliseconds, and so must be kept off the shards.
    pub fn is_costly(&self) -> bool {
        self.scheme == Scheme::Argon2id
    }

    /// Reads the two fields of RabbitMQ's definitions. An empty hash is no password.
    pub fn import(password_hash: &str, hashing_algorithm: Option<&str>) -> Result<Self> {
        let refuse = |reason: &str| ReplyCode::PreconditionFailed.because(reason);
        let bytes =
            BASE64.decode(password_hash).map_err(|_| refuse("password_hash is not base64"))?;
        if bytes.is_empty() {
            return Ok(Self::default());
        }
        let algorithm = hashing_algorithm.unwrap_or("sha256");
        let scheme = match algorithm.trim_start_matches(ALGORITHM_PREFIX).to_lowercase().as_str() {
            "sha256" => Scheme::Sha256,
            "sha512" => Scheme::Sha512,
            "md5" => Scheme::Md5,
            _ => return Err(refuse(&format!("unsupported hashing_algorithm '{algorithm}'"))),
        };
        Self::split(scheme, &bytes)
            .or_else(|| Self::split(Scheme::Argon2id, bytes.strip_prefix(ARGON2_MARKER)?))
            .ok_or_else(|| refuse(&format!("password_hash has the wrong length for {algorithm}")))
    }

    fn split(scheme: Scheme, bytes: &[u8]) -> Option<Self> {
        let (salt_bytes, digest_bytes) = scheme.salt_and_digest_bytes();
        let (salt, digest) = bytes.split_at_checked(salt_bytes)?;
        (digest.len() == digest_bytes).then(|| Self {
            scheme,
            salt: salt.into(),
            digest: digest.into(),
        })
    }

    /// The `password_hash` and `hashing_algorithm` of RabbitMQ's definitions.
    ///
    /// RabbitMQ has no argon2, so such a hash poses as a SHA-256 that no password matches.
    pub fn export(&self) -> (String, String) {
        let (marker, algorithm): (&[u8], _) = match self.scheme {
            Scheme::Sha256 => (b"", "sha256"),
            Scheme::Sha512 => (b"", "sha512"),
            Scheme::Md5 => (b"", "md5"),
            Scheme::Argon2id => (ARGON2_MARKER, "sha256"),
        };
        let bytes = [marker, &self.salt, &self.digest].concat();
        (BASE64.encode(bytes), format!("{ALGORITHM_PREFIX}{algorithm}"))
    }
}

impl fmt::Debug for PasswordHash {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "PasswordHash({:?})", self.scheme)
    }
}

/// Pairs of hash and password known to match, so that reconnecting costs one SHA-256.
///
/// Only fingerprints under a random secret are kept. When full, it starts again.
pub struct VerifiedPasswords {
    secret: [u8; 32],
    fingerprints: Set<[u8; 32]>,
}

impl Default for VerifiedPasswords {
    fn default() -> Self {
        Self { secret: random(), fingerprints: Set::default() }
    }
}

impl VerifiedPasswords {
    pub fn contains(&self, hash: &PasswordHash, password: &[u8]) -> bool {
        self.fingerprints.contains(&self.fingerprint(hash, password))
    }

    pub fn insert(&mut self, hash: &PasswordHash, password: &[u8]) {
        if self.fingerprints.len() == VERIFIED_PASSWORDS {
            self.fingerprints.clear();
        }
        self.fingerprints.insert(self.fingerprint(hash, password));
    }

    fn fingerprint(&self, hash: &PasswordHash, password: &[u8]) -> [u8; 32] {
        let shape = [hash.scheme as u8, hash.digest.len() as u8];
        let parts = [&self.secret[..], &shape, &hash.salt, &hash.digest, password];
        parts.into_iter().fold(Sha256::new(), Sha256::chain_update).finalize().into()
    }
}

fn random<const BYTES: usize>() -> [u8; BYTES] {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes).expect("the kernel has randomness");
    bytes
}
