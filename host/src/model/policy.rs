//! The operator's word on what runs unattended, and on what never runs.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::grants::{DirGrant, HttpGrant, Idempotency, Method, Resend, ToolGrant};
use super::limits::LimitsSpec;
use super::names::{Digest, ModuleRef, Name};
use super::plan::{Plan, Step, label};
use super::problem::Place;
use super::scope::UrlScope;
use super::secrets::SecretGrant;
use super::spec::StepSpec;
use super::tenancy::{Folders, Tenant};
use super::units::Span;
use crate::error::{Code, Error, Result};

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    pub(super) allow: Rules,
    pub(super) deny: Rules,
    /// Ceilings on what a step may ask for.
    pub limits: LimitsSpec,
    /// Namespaces that have a policy of their own.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) namespaces: BTreeMap<Name, Tenant>,
    /// What the namespace's own `allow` and `deny` say of the code that may run at all.
    #[serde(skip)]
    pub(super) own_modules: [Modules; 2],
    #[serde(skip)]
    pub(super) folders: Folders,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table of rules")]
pub(super) struct Rules {
    pub modules: Modules,
    pub http: Vec<HttpRule>,
    pub dirs: Vec<DirRule>,
    pub tools: Vec<ToolRule>,
}

impl Rules {
    pub fn extend(&mut self, other: &Self) {
        self.http.extend_from_slice(&other.http);
        self.dirs.extend_from_slice(&other.dirs);
        self.tools.extend_from_slice(&other.tools);
    }
}

/// The code that a rule is about. Without a list, it is about all code.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
pub(super) struct Modules(Option<Vec<ModuleRef>>);

impl Modules {
    fn include(&self, step: &Step) -> bool {
        let is_meant = |reference: &ModuleRef| {
            step.module.as_ref().is_some_and(|pin| pin.is(reference))
                || step.script.is_some_and(|hash| *reference == ModuleRef::Digest(hash))
        };
        self.0.as_ref().is_none_or(|listed| listed.iter().any(is_meant))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table such as { url = \"https://…\", methods = [\"GET\"] }")]
pub(super) struct HttpRule {
    url: UrlScope,
    /// Left out, it allows only GET, and denies every method.
    methods: Option<Vec<Method>>,
    #[serde(default)]
    resend: Resend,
    retention: Option<Span>,
    /// Only a grant that has `approve` too is inside this entry.
    #[serde(default)]
    approve: bool,
    max: Option<u32>,
    #[serde(default)]
    secrets: Vec<SecretGrant>,
    #[serde(default)]
    private: bool,
    #[serde(default)]
    modules: Modules,
}

impl HttpRule {
    fn contains(&self, grant: &HttpGrant) -> bool {
        let get = Method::only_get();
        let retention = self.retention.unwrap_or(Idempotency::default().retention);
        self.url.covers(grant.url.root())
            && grant.methods.iter().all(|method| self.methods.as_ref().unwrap_or(&get).contains(method))
            && [Resend::Never, self.resend].contains(&grant.resend)
            && grant.resend_window().is_none_or(|window| window <= retention)
            && (self.private || !grant.private)
            && (grant.approve || !self.approve)
            && within(grant.max, self.max)
            && grant.secrets.iter().all(|secret| self.secrets.iter().any(|allowed| allowed.contains(secret)))
    }

    fn touches(&self, grant: &HttpGrant) -> bool {
        self.url.overlaps(&grant.url)
            && self
                .methods
                .as_ref()
                .is_none_or(|methods| methods.iter().any(|method| grant.methods.contains(method)))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table such as { path = \"/srv/work\" }")]
pub(super) struct DirRule {
    pub path: PathBuf,
    #[serde(default)]
    write: bool,
    #[serde(default)]
    modules: Modules,
}

impl DirRule {
    pub fn is_for_all_code(&self) -> bool {
        self.modules.0.is_none()
    }

    fn contains(&self, grant: &DirGrant) -> bool {
        grant.path.starts_with(&self.path) && (self.write || !grant.write)
    }

    fn touches(&self, grant: &DirGrant) -> bool {
        grant.path.starts_with(&self.path) || self.path.starts_with(&grant.path)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(remote = "Self", deny_unknown_fields, expecting = "a tool's name, or a table with `name`")]
#[schemars(!remote, transform = super::schema::or_name)]
pub(super) struct ToolRule {
    name: Name,
    #[serde(default)]
    approve: bool,
    #[serde(default)]
    resend: Resend,
    max: Option<u32>,
    #[serde(default)]
    modules: Modules,
}

super::name_or_table!(ToolRule);

impl ToolRule {
    fn contains(&self, grant: &ToolGrant) -> bool {
        self.name == grant.name
            && (grant.approve || !self.approve)
            && [Resend::Never, self.resend].contains(&grant.resend)
            && within(grant.max, self.max)
    }
}

fn within(budget: Option<u32>, ceiling: Option<u32>) -> bool {
    ceiling.is_none_or(|ceiling| budget.is_some_and(|budget| budget <= ceiling))
}

/// A grant that the policy leaves to a person.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Ask {
    pub step: String,
    pub module: ModuleRef,
    pub digest: Digest,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub script: Option<Digest>,
    pub grant: String,
    /// The step's `input`, `args` and `env`, as they are written.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data: Option<String>,
}

impl Policy {
    /// Each rule's path, with its place in the file.
    pub fn paths_mut(&mut self) -> impl Iterator<Item = (Place, &mut PathBuf)> {
        let tenants = self.namespaces.iter_mut().map(|(name, tenant)| {
            (Place::default().field("namespaces").field(name), &mut tenant.allow, &mut tenant.deny)
        });
        let sections = [(Place::default(), &mut self.allow, &mut self.deny)].into_iter().chain(tenants);
        let sections = sections
            .flat_map(|(at, allow, deny)| [(at.clone().field("allow"), allow), (at.field("deny"), deny)]);
        sections.flat_map(|(at, rules)| {
            let rules = rules.dirs.iter_mut().enumerate();
            rules.map(move |(index, rule)| {
                (at.clone().field("dirs").index(index).field("path"), &mut rule.path)
            })
        })
    }

    /// The grants that need approval, or an error if a step may never run.
    pub fn review(&self, plan: &Plan) -> Result<Vec<Ask>> {
        Error::all(plan.with_code().filter_map(|(step, _)| self.permit(step).err()).take(50))?;
        let asks = plan.with_code().flat_map(|(step, undo)| {
            self.not_allowed(step).into_iter().filter_map(move |(grant, _)| {
                let StepSpec { input, args, env, .. } = &step.spec;
                let data = [("input", json!(input)), ("args", json!(args)), ("env", json!(env))];
                let data: Vec<String> = data
                    .iter()
                    .filter(|(_, value)| ![json!(null), json!([]), json!({})].contains(value))
                    .map(|(name, value)| format!("{name} = {value}"))
                    .collect();
                Some(Ask {
                    step: label(&step.spec.id, None, undo),
                    module: step.spec.module.clone()?,
                    digest: step.digest()?,
                    script: step.script,
                    grant,
                    data: (!data.is_empty()).then(|| data.join(", ")),
                })
            })
        });
        Ok(asks.collect())
    }

    /// The narrowest entries under `allow` that would let these of a plan's grants run unattended, each with the
    /// name of its list.
    pub fn entries_for(&self, plan: &Plan, asks: &[Ask]) -> Vec<(&'static str, Value)> {
        let asked: HashSet<_> = asks.iter().map(|ask| (&ask.step, &ask.grant)).collect();
        let mut entries = Vec::new();
        for (step, undo) in plan.with_code() {
            let name = label(&step.spec.id, None, undo);
            let grants = self.not_allowed(step).into_iter();
            for (_, (list, mut entry)) in grants.filter(|(grant, _)| asked.contains(&(&name, grant))) {
                entry["modules"] = json!([step.script.or(step.digest())]);
                entry.as_object_mut().into_iter().for_each(|fields| {
                    fields.retain(|_, value| {
                        ![json!(null), json!(false), json!([]), json!("never")].contains(value)
                    })
                });
                entries.extend((!entries.contains(&(list, entry.clone()))).then_some((list, entry)));
            }
        }
        entries
    }

    /// The first grant that waits for approval and reaches beyond the namespace: a tool, a private address, or a folder
    /// that is not its own.
    pub fn beyond_namespace(&self, plan: &Plan) -> Option<String> {
        plan.with_code().find_map(|(step, _)| {
            let grants = &step.spec.grants;
            let http = grants.http.iter().filter(|grant| grant.reaches_private()).map(ToString::to_string);
            let dirs =
                grants.dirs.iter().filter(|grant| !self.folders.is_own(&grant.path)).map(ToString::to_string);
            let asked = self.not_allowed(step);
            http.chain(dirs)
                .chain(grants.tools.iter().map(ToString::to_string))
                .find(|grant| asked.iter().any(|(words, _)| words == grant))
        })
    }

    /// Refuses a step that no approval can let run.
    pub fn permit(&self, step: &Step) -> Result<()> {
        let Some(cause) = self.objection(step) else { return Ok(()) };
        Err(Error::new(Code::Denied, format!("step `{}`: {cause}", step.spec.id))
            .hint("narrow the step, or ask the operator to change policy.toml"))
    }

    fn objection(&self, step: &Step) -> Option<String> {
        let (module, grants, deny) = (step.spec.module.as_ref()?, &step.spec.grants, &self.deny);
        let [own_allow, own_deny] = &self.own_modules;
        if [&deny.modules, own_deny].iter().any(|modules| modules.0.is_some() && modules.include(step)) {
            return Some(format!("the policy denies the module `{module}`"));
        }
        if !(self.allow.modules.include(step) && own_allow.include(step)) {
            return Some(format!("the module `{module}` is not among those that the policy allows"));
        }
        if let Some((limit, ceiling)) = step.spec.limits.above(&self.limits) {
            return Some(format!("`limits.{limit}` is above the policy's ceiling of {ceiling}"));
        }
        if let Some(grant) = grants.dirs.iter().find(|grant| self.folders.bar(&grant.path)) {
            return Some(format!("the grant `{grant}` touches a folder of another namespace"));
        }
        let http = grants.http.iter().find_map(|grant| {
            let rule = deny.http.iter().find(|rule| rule.modules.include(step) && rule.touches(grant))?;
            Some((grant.to_string(), rule.url.to_string()))
        });
        let dir = grants.dirs.iter().find_map(|grant| {
            let rule = deny.dirs.iter().find(|rule| rule.modules.include(step) && rule.touches(grant))?;
            Some((grant.to_string(), rule.path.display().to_string()))
        });
        let tool = grants.tools.iter().find_map(|grant| {
            let rule =
                deny.tools.iter().find(|rule| rule.modules.include(step) && rule.name == grant.name)?;
            Some((grant.to_string(), rule.name.to_string()))
        });
        http.or(dir)
            .or(tool)
            .map(|(grant, rule)| format!("the grant `{grant}` touches {rule}, which the policy denies"))
    }

    /// Each in words, and as an entry of the list that would allow it.
    fn not_allowed(&self, step: &Step) -> Vec<(String, (&'static str, Value))> {
        let (grants, allow) = (&step.spec.grants, &self.allow);
        let http = (grants.http.iter()).filter(|grant| {
            !allow.http.iter().any(|rule| rule.modules.include(step) && rule.contains(grant))
        });
        let dirs = (grants.dirs.iter()).filter(|grant| {
            !allow.dirs.iter().any(|rule| rule.modules.include(step) && rule.contains(grant))
        });
        let tools = (grants.tools.iter()).filter(|grant| {
            !allow.tools.iter().any(|rule| rule.modules.include(step) && rule.contains(grant))
        });
        let http = http.map(|grant| {
            let secrets: Vec<Value> = grant.secrets.iter().map(|secret| json!({ "name": secret.name, "in": secret.spots() })).collect();
            let HttpGrant { url, methods, resend, private, max, .. } = grant;
            let entry = json!({ "url": url, "methods": methods, "resend": resend, "retention": grant.resend_window(), "private": private, "max": max, "secrets": secrets, "approve": grant.approve });
            (grant.to_string(), ("http", entry))
        });
        let dirs = dirs
            .map(|grant| (grant.to_string(), ("dirs", json!({ "path": grant.path, "write": grant.write }))));
        http.chain(dirs).chain(tools.map(|grant| (grant.to_string(), ("tools", json!(grant))))).collect()
    }
}
