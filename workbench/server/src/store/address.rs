//! Where a state is: a folder, or a PostgreSQL database.

use std::fmt;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};

use crate::Error;
use crate::tls::ClientFiles;

/// Where a gate's state is. It is shown without its password.
#[derive(Clone, derive_more::Display, derive_more::From)]
pub enum StateAddress {
    /// A folder, which holds one SQLite file.
    #[display("{}", _0.display())]
    #[from]
    Folder(PathBuf),
    /// A PostgreSQL database, which any number of gates may share.
    Database(Box<DatabaseAddress>),
}

/// A `postgres://` address.
#[derive(Clone)]
pub struct DatabaseAddress {
    pub(super) config: Config,
    /// The same for each host alone, whether or not it takes writes, if there are several.
    pub(super) hosts: Vec<Config>,
    pub(super) tls: ClientFiles,
}

/// No message repeats the text, since any part of a mistyped address may be its password.
fn unreadable(fault: &'static str) -> Error {
    Error::BadAddress(fault)
}

/// An address for each of the hosts in one.
fn each_host(base: &str) -> Vec<String> {
    let start = base.find('@').map_or(base.find("://").map_or(0, |at| at + 3), |at| at + 1);
    let (before, rest) = base.split_at_checked(start).unwrap_or_default();
    let (hosts, name) = rest.split_once('/').unwrap_or((rest, ""));
    hosts.split(',').map(|host| format!("{before}{host}/{name}")).collect()
}

impl StateAddress {
    /// Reads what `--state` was given.
    pub fn parse(given: &Path) -> Result<Self, Error> {
        let text = given.to_string_lossy();
        let lower = text.to_lowercase();
        if text.starts_with("postgres://") || text.starts_with("postgresql://") {
            return Ok(Self::Database(Box::new(DatabaseAddress::parse(&text)?)));
        }
        let marks = ["://", "postgres:", "postgresql:", "password=", "dbname="];
        // As in `user:password@host/database`.
        let first = text.split(['/', '\\']).next().and_then(|first| first.split_once(':'));
        let has_login = first.is_some_and(|(_, rest)| rest.contains('@'));
        match has_login || marks.iter().any(|mark| lower.contains(mark)) {
            true => Err(unreadable("it does not start with `postgres://`")),
            false => Ok(Self::Folder(given.to_owned())),
        }
    }

    pub(crate) fn is_shared(&self) -> bool {
        matches!(self, Self::Database(_))
    }
}

impl DatabaseAddress {
    fn parse(text: &str) -> Result<Self, Error> {
        // The parser ends the password at the first `@`, and would show the rest as a host.
        let after_scheme = text.split_once("://").map_or(text, |(_, rest)| rest);
        if after_scheme
            .split_once('@')
            .is_some_and(|(user, rest)| user.contains(['/', '?']) || rest.contains('@'))
        {
            return Err(unreadable("an `@`, `/` or `?` in it must be written %40, %2F or %3F"));
        }
        let (base, query) = text.split_once('?').unwrap_or((text, ""));
        if base.rsplit('@').next().is_some_and(|place| place.contains('=')) {
            return Err(unreadable("its settings must follow a `?`"));
        }
        let (mut tls, mut mode, mut others) = (ClientFiles::default(), None, Vec::new());
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
            let file = || Some(percent_decode_str(value).decode_utf8_lossy().into_owned().into());
            match key {
                "sslrootcert" => tls.roots = file().filter(|_| value != "system"),
                "sslcert" => tls.certificate = file(),
                "sslkey" => tls.key = file(),
                "sslmode" => mode = Some(value),
                _ => others.push(pair),
            }
        }
        let read = |base: &str| {
            let config = format!("{base}?{}", others.join("&")).parse::<Config>();
            config.map_err(|_| unreadable("its port or one of its settings is wrong"))
        };
        let (config, mut hosts) = (read(base)?, Vec::new());
        if config.get_hosts().len() > 1 {
            hosts = each_host(base).iter().map(|host| read(host)).collect::<Result<_, _>>()?;
        }
        if hosts.iter().any(|host| host.get_hosts().len() > 1) || config.get_hostaddrs().len() > 1 {
            return Err(unreadable("several hosts must be written HOST:PORT,HOST:PORT"));
        }
        let mut address = Self { config, hosts, tls };
        if address.config.get_hosts().is_empty() || address.config.get_dbname().is_none() {
            return Err(unreadable("it needs a host and a database"));
        }
        // There is no mode that falls back to the clear, or that takes a certificate on trust.
        let encrypted = match mode {
            Some("disable") => false,
            Some("require" | "verify-ca" | "verify-full") => true,
            None | Some("allow" | "prefer") => {
                !address.is_on_this_machine() || address.tls != ClientFiles::default()
            }
            Some(_) => return Err(unreadable("its `sslmode` is not `verify-full` or `disable`")),
        };
        address.config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        for config in address.hosts.iter_mut().chain([&mut address.config]) {
            config.ssl_mode(if encrypted { SslMode::Require } else { SslMode::Disable });
            if config.get_application_name().is_none() {
                config.application_name("laas");
            }
            // Not `PGPASSWORD`, which the programs that a gate starts would inherit, and may need.
            if let (None, Ok(password)) =
                (config.get_password(), std::env::var("LAAS_GATE_PASSWORD"))
            {
                config.password(password);
            }
        }
        Ok(address)
    }

    fn is_on_this_machine(&self) -> bool {
        let local = |host: &Host| match host {
            Host::Tcp(name) => {
                name == "localhost" || name.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
            }
            #[cfg(unix)]
            Host::Unix(_) => true,
        };
        self.config.get_hosts().iter().all(local)
            && self.config.get_hostaddrs().iter().all(IpAddr::is_loopback)
    }
}

/// Only what names the database, so that it is the same for every role.
impl fmt::Display for DatabaseAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ports = self.config.get_ports();
        let hosts = self.config.get_hosts().iter().enumerate().map(|(at, host)| {
            let port = ports.get(at).or(ports.first()).unwrap_or(&5432);
            match host {
                Host::Tcp(name) if name.contains(':') => format!("[{name}]:{port}"),
                Host::Tcp(name) => format!("{name}:{port}"),
                #[cfg(unix)]
                Host::Unix(path) => {
                    format!("{}:{port}", path.to_string_lossy().replace('/', "%2F"))
                }
            }
        });
        let name = self.config.get_dbname().unwrap_or_default();
        write!(f, "postgres://{}/{name}", Vec::from_iter(hosts).join(","))
    }
}
