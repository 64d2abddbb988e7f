//! Lists of cases to look up.

use laas_engine::text::count;
use laas_policy::Tier;

use crate::prose::shortened;

/// Of each list of cases, a page shows this many. The CSV has the rest.
pub const IDS_SHOWN: usize = 20;

/// The first cases of one kind. A report holds their ids and nothing of their content.
#[derive(Clone, Debug)]
pub(crate) struct CaseList {
    /// Such as "Newly escaped".
    pub kind: &'static str,
    pub verifier: Option<String>,
    pub tier: Tier,
    /// How many there are, listed or not.
    pub total: u64,
    pub cases: Vec<Case>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Case {
    pub id: String,
    pub actor: Option<String>,
    pub epoch: Option<String>,
}

impl CaseList {
    /// The ids that a page has room for, with what tells rows of one id apart.
    pub fn shown(&self) -> impl Iterator<Item = (String, String)> {
        let first_actor = self.cases.first().map(|case| &case.actor);
        let pooled = self.cases.iter().any(|case| Some(&case.actor) != first_actor);
        self.cases.iter().take(IDS_SHOWN).map(move |case| {
            let actor = case.actor.clone().filter(|_| pooled);
            let epoch = case.epoch.as_ref().map(|epoch| format!("epoch {epoch}"));
            let which: Vec<_> = actor.into_iter().chain(epoch).collect();
            (shortened(&case.id), shortened(&which.join(", ")))
        })
    }

    pub fn title(&self) -> String {
        match self.cases.len().min(IDS_SHOWN) as u64 {
            0 => format!("{}: {}, not listed", self.kind, count(self.total)),
            shown if shown < self.total => {
                let total = count(self.total);
                format!(
                    "{}: the first {shown} of {total}. Add --report cases.csv for more",
                    self.kind
                )
            }
            _ => format!("{}: {}", self.kind, count(self.total)),
        }
    }
}
