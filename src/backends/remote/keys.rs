//! What both ends derive from their token.

use std::fmt;

use burn_remote::Credential;
use iroh::SecretKey;

/// The server's identity comes from the token too, so that a client needs nothing else to know whom it has reached.
#[derive(Clone)]
pub(crate) struct Keys {
    identity: [u8; 32],
    credential: [u8; 32],
}

impl Keys {
    /// `None` for a blank token. White space round it is dropped, as a file or a paste may add some.
    pub fn of(token: &str) -> Option<Self> {
        let token = Some(token.trim().as_bytes()).filter(|token| !token.is_empty())?;
        Some(Self {
            identity: blake3::derive_key("rawburn remote 1 server identity", token),
            credential: blake3::derive_key("rawburn remote 1 client credential", token),
        })
    }

    pub fn identity(&self) -> SecretKey {
        SecretKey::from_bytes(&self.identity)
    }

    pub fn credential(&self) -> Credential {
        Credential::from(&self.credential)
    }
}

impl fmt::Debug for Keys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Keys(..)")
    }
}
