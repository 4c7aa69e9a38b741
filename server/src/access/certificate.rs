//! The certificate with which a server offers TLS: one that it is given, or one that it signs itself.

use std::ffi::CStr;
use std::fmt::Display;
use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::sync::Arc;

use freshet_types::{Error, Result, SqlState};
use rcgen::{CertificateParams, DnType, ExtendedKeyUsagePurpose, KeyPair};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

const KEY_FILE: &str = "tls.key";

/// The certificate and key with which a server offers TLS.
#[derive(Clone)]
pub struct Tls(pub(crate) Arc<ServerConfig>);

impl Tls {
    pub(crate) const CERTIFICATE_FILE: &str = "tls.crt";

    /// Reads two PEM files: the chain of certificates, and its private key.
    pub fn load(certificates: &Path, key: &Path) -> Result<Self> {
        let chain = CertificateDer::pem_file_iter(certificates)
            .and_then(Iterator::collect)
            .map_err(|error| unusable(certificates, error))?;
        // The parser's own message may quote the file.
        let secret = PrivateKeyDer::from_pem_file(key)
            .map_err(|_| unusable(key, "no private key in PEM form could be read"))?;
        Self::new(chain, secret).map_err(|error| unusable(certificates, error))
    }

    /// A self-signed certificate that lasts as long as the process.
    pub(crate) fn temporary() -> Result<Self> {
        let (certificate, key) = self_signed(&[]).map_err(Error::internal)?;
        let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
        Self::new(vec![certificate.der().clone()], key).map_err(Error::internal)
    }

    /// The self-signed certificate in a data folder, which is made for these `names` if it is
    /// missing. Clients may have pinned it, so it is never replaced.
    pub(crate) fn kept(data: &Path, names: &[&str]) -> Result<Self> {
        let (certificate_path, key_path) = (data.join(Self::CERTIFICATE_FILE), data.join(KEY_FILE));
        if !certificate_path.exists() {
            let (certificate, key) = self_signed(names).map_err(Error::internal)?;
            // The certificate comes last, so that a crash leaves none without its key.
            DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(data)
                .and_then(|()| write_private(data, KEY_FILE, &key.serialize_pem()))
                .and_then(|()| write_private(data, Self::CERTIFICATE_FILE, &certificate.pem()))
                .map_err(|error| unusable(data, error))?;
        }
        Self::load(&certificate_path, &key_path).map_err(|error| {
            error
                .with_hint(format!("Remove {} to have a new one made.", certificate_path.display()))
        })
    }

    fn new(
        chain: Vec<CertificateDer<'static>>,
        key: PrivateKeyDer<'static>,
    ) -> Result<Self, rustls::Error> {
        let builder = ServerConfig::builder_with_provider(freshet_tls::provider())
            .with_safe_default_protocol_versions()?;
        Ok(Self(Arc::new(builder.with_no_client_auth().with_single_cert(chain, key)?)))
    }
}

/// For these names or addresses, and for this machine's own. It does not expire.
fn self_signed(names: &[&str]) -> Result<(rcgen::Certificate, KeyPair), rcgen::Error> {
    let mut all = Vec::from(["localhost", "127.0.0.1", "::1"].map(str::to_owned));
    for name in names.iter().map(|name| (*name).to_owned()).chain(host_name()) {
        if name.is_ascii() && !name.is_empty() && !all.contains(&name) {
            all.push(name);
        }
    }
    let (mut parameters, key) = (CertificateParams::new(all)?, KeyPair::generate()?);
    // Clients find a trusted certificate by its subject, so each server has its own.
    let subject = format!("Freshet {:016x}", rand::random::<u64>());
    parameters.distinguished_name.push(DnType::CommonName, subject);
    parameters.extended_key_usages.push(ExtendedKeyUsagePurpose::ServerAuth);
    Ok((parameters.self_signed(&key)?, key))
}

fn host_name() -> Option<String> {
    let mut name = [0u8; 256];
    // SAFETY: the call writes no more than the length that it is given.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len()) };
    Some(CStr::from_bytes_until_nul(&name).ok()?.to_str().ok()?.to_owned())
}

/// The file appears whole, and only its owner may read it.
fn write_private(folder: &Path, name: &str, text: &str) -> io::Result<()> {
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(text.as_bytes())?;
    draft.as_file().sync_all()?;
    draft.persist(folder.join(name))?;
    File::open(folder)?.sync_all()
}

fn unusable(path: &Path, cause: impl Display) -> Error {
    Error::new(SqlState::IO_ERROR, format!("cannot use {} for TLS: {cause}", path.display()))
}
