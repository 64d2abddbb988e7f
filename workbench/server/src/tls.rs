//! TLS, to callers and to the database.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use rustls_platform_verifier::BuilderVerifierExt;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::crypto::{CryptoProvider, ring};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::server::{ClientHello, ResolvesServerCert};
use tokio_rustls::rustls::sign::CertifiedKey;
use tokio_rustls::rustls::{ClientConfig, RootCertStore, ServerConfig};

use crate::{Error, lock, log};

/// How callers' tokens are kept from being overheard.
#[derive(Clone)]
pub enum Transport {
    /// Plain HTTP, which only this machine can reach.
    Loopback,
    /// Plain HTTP from a proxy that ends TLS.
    BehindProxy,
    /// HTTPS.
    Tls(TlsAcceptor),
}

/// The PEM files that a database's address names.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct ClientFiles {
    /// Without them, the system's are trusted.
    pub roots: Option<PathBuf>,
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

/// A certificate that is read again when its files change, so that renewing it needs no restart.
#[derive(Debug)]
struct Renewable {
    files: [PathBuf; 2],
    current: Mutex<([Option<SystemTime>; 2], Arc<CertifiedKey>)>,
}

fn provider() -> Arc<CryptoProvider> {
    #[expect(deprecated, reason = "the other provider adds minutes of C to every cold build")]
    Arc::new(ring::default_provider())
}

fn unusable(file: &Path, cause: impl std::fmt::Display) -> Error {
    Error::io(file)(std::io::Error::other(cause.to_string()))
}

fn refused(cause: tokio_rustls::rustls::Error) -> Error {
    Error::Unavailable(format!("TLS cannot be set up: {cause}"))
}

fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    let text = std::fs::read(file).map_err(Error::io(file))?;
    let all = CertificateDer::pem_slice_iter(&text).collect::<Result<Vec<_>, _>>().ok();
    all.filter(|all| !all.is_empty()).ok_or_else(|| unusable(file, "it holds no PEM certificate"))
}

fn private_key(file: &Path) -> Result<PrivateKeyDer<'static>, Error> {
    let text = std::fs::read(file).map_err(Error::io(file))?;
    PrivateKeyDer::from_pem_slice(&text)
        .map_err(|_| unusable(file, "it holds no unencrypted PEM private key"))
}

impl Transport {
    /// HTTPS, with a PEM certificate chain and its key.
    pub fn tls(certificate: &Path, key: &Path) -> Result<Self, Error> {
        let files = [certificate.to_owned(), key.to_owned()];
        let current = (Renewable::stamps(&files), Renewable::read(&files)?).into();
        let builder = ServerConfig::builder_with_provider(provider());
        let mut config = (builder.with_safe_default_protocol_versions().map_err(refused)?)
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(Renewable { files, current }));
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(Self::Tls(Arc::new(config).into()))
    }

    /// The URL of a gate that listens here. It fails if tokens could be overheard on the way.
    pub fn url(&self, address: SocketAddr) -> Result<String, Error> {
        match self {
            Self::Loopback if !address.ip().is_loopback() => Err(Error::InTheClear(address)),
            Self::Loopback | Self::BehindProxy => Ok(format!("http://{address}")),
            Self::Tls(_) => Ok(format!("https://{address}")),
        }
    }
}

impl Renewable {
    fn stamps(files: &[PathBuf; 2]) -> [Option<SystemTime>; 2] {
        files.each_ref().map(|file| file.metadata().and_then(|known| known.modified()).ok())
    }

    fn read([chain, key]: &[PathBuf; 2]) -> Result<Arc<CertifiedKey>, Error> {
        let pair = CertifiedKey::from_der(certificates(chain)?, private_key(key)?, &provider());
        pair.map(Arc::new).map_err(|cause| {
            unusable(key, format_args!("it is not the key of `{}` ({cause})", chain.display()))
        })
    }
}

impl ResolvesServerCert for Renewable {
    fn resolve(&self, _: ClientHello) -> Option<Arc<CertifiedKey>> {
        let (stamps, mut current) = (Self::stamps(&self.files), lock(&self.current));
        if std::mem::replace(&mut current.0, stamps) != stamps {
            match Self::read(&self.files) {
                Ok(renewed) => current.1 = renewed,
                // The other of the two files may be about to follow.
                Err(fault) => log(format_args!("keeping the earlier certificate: {fault}")),
            }
        }
        Some(Arc::clone(&current.1))
    }
}

impl ClientFiles {
    pub fn config(&self) -> Result<ClientConfig, Error> {
        let builder = ClientConfig::builder_with_provider(provider());
        let builder = builder.with_safe_default_protocol_versions().map_err(refused)?;
        let builder = match &self.roots {
            None => builder.with_platform_verifier().map_err(refused)?,
            Some(file) => {
                let mut roots = RootCertStore::empty();
                let added = certificates(file)?.into_iter().try_for_each(|root| roots.add(root));
                added.map_err(|cause| unusable(file, cause))?;
                builder.with_root_certificates(roots)
            }
        };
        match (&self.certificate, &self.key) {
            (None, None) => Ok(builder.with_no_client_auth()),
            (Some(chain), Some(key)) => builder
                .with_client_auth_cert(certificates(chain)?, private_key(key)?)
                .map_err(refused),
            _ => Err(Error::BadAddress("it needs both `sslcert` and `sslkey`, or neither")),
        }
    }
}
