//! Listener authentication. A stopped daemon's port can be reused, so the token is sent only after a valid proof.

use ring::hmac;

/// The route that answers `?nonce=HEX` with the proof.
pub const ROUTE: &str = "/v1/proof";

/// Returns the HMAC proof in hex. It covers `port`, so another process cannot relay the challenge to the real daemon.
pub fn sign_proof(listener_key: &str, nonce: &str, port: u16) -> String {
    hex::encode(hmac::sign(&build_hmac_key(listener_key), format_message(nonce, port).as_bytes()))
}

/// Checks a proof in constant time.
pub fn verify_proof(listener_key: &str, nonce: &str, port: u16, proof: &[u8]) -> bool {
    hex::decode(proof).is_ok_and(|tag| {
        hmac::verify(&build_hmac_key(listener_key), format_message(nonce, port).as_bytes(), &tag).is_ok()
    })
}

/// 32 random bytes in hex, for nonces, tokens and keys.
pub fn generate_random_hex() -> String {
    let bytes: [u8; 32] =
        ring::rand::generate(&ring::rand::SystemRandom::new()).expect("the system has a random source").expose();
    hex::encode(bytes)
}

fn build_hmac_key(listener_key: &str) -> hmac::Key {
    hmac::Key::new(hmac::HMAC_SHA256, listener_key.trim().as_bytes())
}

fn format_message(nonce: &str, port: u16) -> String {
    format!("companion listener {port} {nonce}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn proof_is_valid_for_one_key_nonce_and_port() {
        let proof = sign_proof("key", "01", 4000);
        assert!(verify_proof("key\n", "01", 4000, proof.as_bytes()));
        assert!(!verify_proof("other", "01", 4000, proof.as_bytes()));
        assert!(!verify_proof("key", "02", 4000, proof.as_bytes()));
        assert!(!verify_proof("key", "01", 4001, proof.as_bytes()));
    }
}
