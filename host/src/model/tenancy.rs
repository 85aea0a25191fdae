//! The policy as one namespace has it: its own rules under the home's `deny`, and none of another's folders.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::limits::LimitsSpec;
use super::names::Name;
use super::policy::{Policy, Rules};

/// In a path, this stands for the name of whichever namespace asks.
const PLACEHOLDER: &str = "{namespace}";

/// What the policy says of one namespace.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table with `allow`, `deny`, `limits` or `inherit`")]
pub struct Tenant {
    pub(super) allow: Rules,
    pub(super) deny: Rules,
    limits: LimitsSpec,
    /// The home's `allow` holds for it too.
    inherit: bool,
}

/// Which folders belong to a namespace, and which to others.
#[derive(Clone, Debug, Default)]
pub struct Folders {
    own: Vec<PathBuf>,
    foreign: Vec<PathBuf>,
}

impl Folders {
    pub fn is_own(&self, path: &Path) -> bool {
        self.own.iter().any(|own| path.starts_with(own))
    }

    /// Whether a grant of `path` would reach into a folder of another namespace. The innermost owner counts.
    pub fn bar(&self, path: &Path) -> bool {
        let is_mine =
            |foreign: &PathBuf| self.own.iter().any(|own| path.starts_with(own) && own.starts_with(foreign));
        let touches = |foreign: &&PathBuf| path.starts_with(foreign) || foreign.starts_with(path);
        !self.foreign.iter().filter(touches).all(is_mine)
    }
}

impl Policy {
    pub fn for_namespace(&self, namespace: &Name) -> Self {
        let tenant = self.namespaces.get(namespace);
        let mut policy = Self {
            allow: self.allow.clone(),
            deny: self.deny.clone(),
            limits: self.limits.clone(),
            ..Self::default()
        };
        let placed = |path: &Path| PathBuf::from(path.to_string_lossy().replace(PLACEHOLDER, namespace));
        for rule in self.allow.dirs.iter().filter(|rule| placed(&rule.path) != rule.path) {
            let above = rule.path.iter().take_while(|part| !part.to_string_lossy().contains(PLACEHOLDER));
            policy.folders.foreign.push(above.collect());
            policy.folders.own.push(placed(&rule.path));
        }
        for (name, other) in &self.namespaces {
            // More for some code in a folder that all have, as `approve --remember` writes it, takes that from nobody.
            let is_common = |path: &Path| self.allow.dirs.iter().any(|common| path.starts_with(&common.path));
            let owned =
                other.allow.dirs.iter().filter(|rule| rule.is_for_all_code() || !is_common(&rule.path));
            let owner = if name == namespace { &mut policy.folders.own } else { &mut policy.folders.foreign };
            owner.extend(
                owned.map(|rule| PathBuf::from(rule.path.to_string_lossy().replace(PLACEHOLDER, name))),
            );
        }
        if let Some(tenant) = tenant {
            if !tenant.inherit {
                policy.allow = Rules { modules: policy.allow.modules, ..Rules::default() };
            }
            policy.allow.extend(&tenant.allow);
            policy.deny.extend(&tenant.deny);
            policy.own_modules = [tenant.allow.modules.clone(), tenant.deny.modules.clone()];
            policy.limits = tenant.limits.at_most(&self.limits);
        }
        policy.paths_mut().for_each(|(_, path)| *path = placed(path));
        policy
    }
}
