//! How someone's columns and values become an eval set's.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::ImportError;

/// How someone's columns and values become an eval set's. The default changes nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Mapping {
    /// The key of a JSON object that holds the rows.
    pub rows_key: Option<String>,
    #[serde(skip)]
    base: PathBuf,
}

impl Mapping {
    /// Reads a mapping file. Paths in it are relative to the file.
    pub fn load(path: &Path) -> Result<Self, ImportError> {
        let text = std::fs::read_to_string(path).map_err(|e| ImportError::unreadable(path, e))?;
        Self::from_toml(&text, path.parent().unwrap_or(path))
    }

    /// Reads a mapping's text, such as the one that evidence records.
    pub fn from_toml(text: &str, base: &Path) -> Result<Self, ImportError> {
        let refuse = |cause: toml::de::Error| ImportError::Mapping {
            origin: "the mapping".to_owned(),
            cause: cause.message().to_owned(),
        };
        Ok(toml::from_str::<Self>(text).map_err(refuse)?.relative_to(base))
    }

    /// Makes the paths in the mapping relative to `base`.
    #[must_use]
    pub fn relative_to(self, base: &Path) -> Self {
        Self { base: base.to_owned(), ..self }
    }

    pub(crate) fn recorded(&self) -> Option<String> {
        toml::to_string(self).ok().filter(|text| !text.is_empty())
    }
}
