//! Tokens, and the parsing and formatting of their amounts.

use alloy_primitives::utils::format_units;
use alloy_primitives::{Address, U256};
use serde::Deserialize;

use super::error::{Result, build_argument_error};
use super::text::{format_list, quote_text};

/// A token. One that no manifest lists has its address for a symbol and no decimals.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Asset {
    /// The token contract.
    pub address: Address,
    /// As the manifest spells it.
    pub symbol: String,
    /// Digits after the point.
    pub decimals: u8,
}

/// The tokens of one network. The first is the one that x402 pays in.
#[derive(Clone, Debug, Deserialize)]
pub struct Assets(pub Vec<Asset>);

impl Assets {
    /// The EIP-3009 token.
    pub fn get_usdc(&self) -> &Asset {
        &self.0[0]
    }

    /// The asset at an address, listed or not.
    pub fn get_asset(&self, address: Address) -> Asset {
        let listed = self.0.iter().find(|asset| asset.address == address).cloned();
        listed.unwrap_or_else(|| Asset { address, symbol: address.to_string(), decimals: 0 })
    }

    /// Parses a case-insensitive symbol or a token address.
    pub fn parse_asset(&self, text: &str) -> Result<Asset> {
        let text = text.trim();
        if let Some(asset) = self.0.iter().find(|asset| asset.symbol.eq_ignore_ascii_case(text)) {
            return Ok(asset.clone());
        }
        text.parse().map(|address| self.get_asset(address)).map_err(|_| {
            let symbols = format_list(self.0.iter().map(|asset| &asset.symbol));
            build_argument_error(
                format!("{} is not a known asset.", quote_text(text)),
                format!("Use one of {symbols}, or a token address."),
            )
        })
    }

    /// Formats `amount` raw units of the token at `address`, like `0.01 USDC`.
    pub fn format_amount(&self, address: Address, amount: U256) -> String {
        self.get_asset(address).format_amount(amount)
    }
}

impl Asset {
    /// Parses raw units (`10000`) or a number with this asset's symbol (`0.01 USDC`). It never guesses a unit.
    pub fn parse_amount(&self, text: &str) -> Result<U256> {
        let text = text.trim();
        let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let (unit, decimals) = (unit.trim(), usize::from(self.decimals));
        let build_error = |reason: &str, example: U256| {
            let examples = format!("\"{}\" or, in raw units, \"{example}\"", self.format_amount(example));
            build_argument_error(
                format!("{} {reason}. Write it like {examples}.", quote_text(text)),
                "Call again with either spelling.",
            )
        };
        let cent = U256::from(10).pow(U256::from(decimals.saturating_sub(2)));
        if !number.contains(|c: char| c.is_ascii_digit()) || fraction.contains('.') {
            return Err(build_error("is not an amount", cent));
        }
        if !unit.is_empty() && !unit.eq_ignore_ascii_case(&self.symbol) {
            return Err(build_error(&format!("is not an amount of {}", self.symbol), cent));
        }
        let is_raw = unit.is_empty() && !number.contains('.');
        let (kept, dropped) = fraction.split_at(fraction.len().min(decimals));
        let digits = if is_raw { whole.to_owned() } else { format!("0{whole}{kept:0<decimals$}") };
        match U256::from_str_radix(&digits, 10) {
            Ok(amount) if amount > MAX_AMOUNT => Err(build_error("is too large", cent)),
            Err(_) => Err(build_error("is too large", cent)),
            Ok(amount) if dropped.contains(|c| c != '0') => Err(build_error(
                &format!("has more than the {decimals} decimals of {}", self.symbol),
                amount.max(U256::ONE),
            )),
            Ok(amount) if unit.is_empty() && !is_raw => Err(build_error("has no unit", amount)),
            Ok(amount) => Ok(amount),
        }
    }

    /// Rejects a bare number from 1 to 9999, which is meant as whole tokens far more often than as raw units.
    pub fn check_unit_given(&self, text: &str) -> Result<()> {
        match text.trim().parse::<u16>() {
            Ok(raw @ 1..10_000) if self.decimals > 0 => Err(build_argument_error(
                format!(
                    "{raw} would be raw units, {}, which is less than a cent.",
                    self.format_amount(U256::from(raw))
                ),
                format!("Write it with its symbol, like \"{raw} {}\".", self.symbol),
            )),
            _ => Ok(()),
        }
    }

    /// Formats `amount` raw units with the symbol, like `0.01 USDC`.
    pub fn format_amount(&self, amount: U256) -> String {
        format!("{} {}", format_decimal(amount, self.decimals), self.symbol)
    }
}

/// The largest amount that fits a limit on chain, where all 96 bits set mean "no limit".
pub const MAX_AMOUNT: U256 = U256::from_limbs([u64::MAX - 1, u32::MAX as u64, 0, 0]);

/// Wei as `0.001 ETH`, rounded up to six digits so that sending what a shortfall shows is enough.
pub fn format_ether(wei: U256) -> String {
    let step = U256::from(10).pow(U256::from(wei.to_string().len().saturating_sub(6)));
    format!("{} ETH", format_decimal(wei.div_ceil(step).saturating_mul(step), 18))
}

/// Raw units as a decimal number without trailing zeros.
pub fn format_decimal(amount: U256, decimals: u8) -> String {
    match format_units(amount, decimals) {
        Ok(text) if decimals > 0 => text.trim_end_matches('0').trim_end_matches('.').to_owned(),
        _ => amount.to_string(),
    }
}

/// Parses an address. In mixed case it must pass its checksum, which catches a mistyped recipient.
pub fn parse_address(text: &str) -> Result<Address> {
    let text = text.trim();
    let address: Address = text.parse().ok().filter(|_| text.starts_with("0x")).ok_or_else(|| {
        build_argument_error(
            format!("{} is not an address.", quote_text(text)),
            "An address is 0x and 40 hexadecimal digits.",
        )
    })?;
    let digits = &text[2..];
    let is_mixed =
        digits.contains(|c: char| c.is_ascii_lowercase()) && digits.contains(|c: char| c.is_ascii_uppercase());
    if is_mixed && address.to_checksum(None) != text {
        return Err(build_argument_error(
            format!("{text} fails its checksum, so it may be mistyped."),
            "Copy the address again.",
        ));
    }
    Ok(address)
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    fn build_usdc() -> Asset {
        Asset { address: Address::ZERO, symbol: "USDC".into(), decimals: 6 }
    }

    #[test]
    fn parses_raw_and_decimal_amounts() {
        for (text, raw) in [
            ("10000", 10_000),
            ("0.01 USDC", 10_000),
            (" 0.01usdc ", 10_000),
            (".5 USDC", 500_000),
            ("100 USDC", 100_000_000),
            ("1.5000000 USDC", 1_500_000),
            ("0", 0),
        ] {
            assert_eq!(build_usdc().parse_amount(text), Ok(U256::from(raw)), "{text}");
        }
    }

    #[test]
    fn rejects_ambiguous_amounts_and_shows_both_formats() {
        for text in ["0.01", "1.", "", ".", "-1", "1e6", "0x10", "1,5 USDC", "1 USDT", "1.2.3 USDC", "0.0000001 USDC"] {
            let message = build_usdc().parse_amount(text).unwrap_err().message;
            assert!(message.contains(" USDC\" or, in raw units, \""), "{text}: {message}");
        }
        assert!(
            build_usdc()
                .parse_amount("2.5")
                .unwrap_err()
                .message
                .contains("\"2.5 USDC\" or, in raw units, \"2500000\"")
        );
        assert!(build_usdc().parse_amount(&"9".repeat(90)).is_err());
        assert!(build_usdc().parse_amount(&(MAX_AMOUNT + U256::ONE).to_string()).is_err());
    }

    #[test]
    fn formatted_amounts_round_trip() {
        let mut random = StdRng::seed_from_u64(1);
        for _ in 0..2000 {
            let asset = Asset { decimals: random.random_range(0..19), ..build_usdc() };
            let amount = U256::from(random.random::<u32>()) * U256::from(10u64.pow(random.random_range(0..12)));
            assert_eq!(asset.parse_amount(&asset.format_amount(amount)), Ok(amount));
        }
    }

    #[test]
    fn rejects_address_with_invalid_checksum() {
        let valid = "0x1c7D4B196Cb0C7B01d743Fbc6116a902379C7238";
        assert!(parse_address(valid).is_ok() && parse_address(&valid.to_lowercase()).is_ok());
        assert!(parse_address(&valid.replace("7238", "7239")).is_err());
    }
}
