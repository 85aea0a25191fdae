//! The PIN, the accepted policy and the tokens.

use jiff::Timestamp;

use super::tx::{Json, Tx, params};
use super::views::timestamp;
use crate::error::{Code, Error, Result};
use crate::model::authority::{Token, wait_after_ms};
use crate::model::names::{Digest, Name};

impl Tx<'_> {
    pub(super) fn setting(&self, name: &str) -> Result<Option<String>> {
        Ok(self.optional("SELECT value FROM settings WHERE name = ?", [name])?.map(|(value,)| value))
    }

    pub(super) fn set_setting(&self, name: &str, value: Option<&str>) -> Result<()> {
        match value {
            Some(value) => self.execute(
                "INSERT INTO settings VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value",
                [name, value],
            ),
            None => self.execute("DELETE FROM settings WHERE name = ?", [name]),
        }
    }

    /// A write, so that the commit syncs all that came before it.
    pub(super) fn sync_point(&self) -> Result<()> {
        self.set_setting("synced", Some(&rand::random::<u64>().to_string()))
    }

    pub fn has_pin(&self) -> Result<bool> {
        Ok(self.setting("pin")?.is_some())
    }

    /// Sets the PIN's hash. A first PIN accepts the policy of that moment, and with none the file counts again.
    pub fn set_pin(&self, hash: Option<&str>, policy: &str) -> Result<()> {
        if !self.is_shared() && (hash.is_none() || !self.has_pin()?) {
            self.set_setting("policy", hash.map(|_| policy))?;
        }
        self.set_setting("pin", hash)
    }

    /// Counts a guess as wrong before it is looked at, so that guesses in parallel wait like any others.
    /// Returns the hash to check it against.
    pub fn begin_guess(&self) -> Result<Option<String>> {
        let stored = self.setting("guesses")?.and_then(|text| serde_json::from_str(&text).ok());
        let (guesses, at): (u32, i64) = stored.unwrap_or_default();
        // After a reboot the steady clock is behind `at`, and has itself run for all that is known to have passed.
        let waited = if at <= self.now.steady { self.now.steady - at } else { self.now.steady };
        if waited < wait_after_ms(guesses) {
            let seconds = (wait_after_ms(guesses) - waited + 999) / 1000;
            return Err(Error::new(
                Code::PinLocked,
                format!("after {guesses} wrong guesses, the next one has to wait"),
            )
            .hint(format!("try again in {seconds} s")));
        }
        self.set_setting("guesses", Some(&format!("[{},{}]", guesses + 1, self.now.steady)))?;
        self.setting("pin")
    }

    pub fn guessed_right(&self) -> Result<()> {
        self.set_setting("guesses", None)
    }

    /// While there is a PIN, or the ledger is shared, this is the policy, whatever the file says.
    pub fn accepted_policy(&self) -> Result<Option<String>> {
        Ok(self.setting("policy")?.or_else(|| self.is_shared().then(String::new)))
    }

    pub fn accept_policy(&self, text: &str) -> Result<()> {
        self.set_setting("policy_home", self.is_shared().then_some(&self.shared.site.id))?;
        self.set_setting("policy", (self.is_shared() || self.has_pin()?).then_some(text))
    }

    /// The accepted policy, and whether it follows this home's file. Without a PIN, a shared ledger follows the home
    /// whose policy was accepted last, or else the first that has one.
    pub fn policy_source(&self) -> Result<(Option<String>, bool)> {
        if !self.is_shared() {
            return Ok((self.accepted_policy()?, false));
        }
        let (text, follows): (String, bool) = self.one(
            "SELECT coalesce((SELECT value FROM settings WHERE name = 'policy'), ''), NOT EXISTS
             (SELECT 1 FROM settings WHERE name IN ('pin', 'policy_home') AND value <> ?)",
            [&self.shared.site.id],
        )?;
        Ok((Some(text), follows))
    }

    pub fn add_token(&self, digest: Digest, token: &Token) -> Result<()> {
        match self.changes(
            "INSERT INTO tokens VALUES (?, ?, ?) ON CONFLICT DO NOTHING",
            params![token.name, digest, Json(token)],
        )? {
            false => Err(Error::new(Code::WrongState, format!("there is a token `{}` already", token.name))
                .hint("revoke it, or choose another name")),
            _ => Ok(()),
        }
    }

    pub fn revoke_token(&self, name: &Name) -> Result<()> {
        match self.changes("DELETE FROM tokens WHERE name = ?", [name])? {
            false => Err(Error::new(Code::NotFound, format!("there is no token `{name}`"))
                .hint("`stepwell token list` shows them")),
            _ => Ok(()),
        }
    }

    pub fn token(&self, digest: Digest) -> Result<Option<Token>> {
        Ok(self.optional("SELECT token FROM tokens WHERE digest = ?", [digest])?.map(|(Json(token),)| token))
    }

    pub fn tokens(&self) -> Result<Vec<Token>> {
        Ok(self
            .column("SELECT token FROM tokens ORDER BY name", [])?
            .into_iter()
            .map(|Json(token)| token)
            .collect())
    }

    pub fn time(&self) -> Timestamp {
        timestamp(self.now.wall)
    }
}
