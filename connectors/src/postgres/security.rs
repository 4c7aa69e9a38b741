//! What a connection asks of the server: encryption, a certificate, and a way of logging in.
//!
//! A DSN's parameters mean what they do to libpq. Only the default differs: without `sslmode`, a
//! server on another machine must prove its name.

use std::net::IpAddr;
use std::sync::Arc;

use freshet_types::{Error, Result};
use ring::digest;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
};

use super::dsn::Dsn;
use crate::options::invalid;
use crate::{Options, tls};

const MODES: [&str; 6] = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"];

#[derive(Clone)]
pub struct Security {
    /// `None` for a connection in the clear.
    pub tls: Option<Arc<ClientConfig>>,
    pub requires_tls: bool,
    /// Nothing but the default asks for a verified certificate.
    pub is_strict_by_default: bool,
    pub allows_binding: bool,
    pub requires_binding: bool,
    /// The list in `require_auth`.
    methods: Vec<String>,
}

fn is_local(host: &str) -> bool {
    host.starts_with('/')
        || host == "localhost"
        || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

impl Security {
    pub fn new(dsn: &Dsn, options: &Options, hosts: &[&str]) -> Result<Self> {
        if dsn.choice("gssencmode", &["disable", "prefer", "require"])? == Some("require") {
            return Err(Error::unsupported("gssencmode=require in a DSN"));
        }
        let given = dsn.choice("sslmode", &MODES)?.or(options.optional_choice("sslmode", &MODES)?);
        let (ca_file, root) = (options.get("ca_file"), dsn.get("sslrootcert"));
        let authority = ca_file.or(root.filter(|root| *root != "system"));
        let mode = match given {
            // The machine's authorities sign for anybody, so with them only the name proves anything.
            Some("verify-ca") if authority.is_some() => "verify-ca",
            Some("verify-ca") => "verify-full",
            _ if ca_file.is_some() || root == Some("system") => "verify-full",
            Some("allow" | "prefer" | "require") if root.is_some() => "verify-ca",
            Some(mode) => mode,
            None if root.is_none() && hosts.iter().all(|host| is_local(host)) => "prefer",
            None => "verify-full",
        };
        let binding = dsn.choice("channel_binding", &["disable", "prefer", "require"])?;
        let tls = if mode == "disable" { None } else { Some(configure(dsn, mode, authority)?) };
        Ok(Self {
            tls: tls.map(Arc::new),
            requires_tls: !matches!(mode, "disable" | "allow" | "prefer"),
            is_strict_by_default: mode == "verify-full" && given.or(ca_file).or(root).is_none(),
            allows_binding: binding != Some("disable"),
            requires_binding: binding == Some("require"),
            methods: dsn.list("require_auth").into_iter().map(str::to_owned).collect(),
        })
    }

    /// Whether the server may log the client in this way, which is named as in `require_auth`.
    pub fn allows(&self, method: &str) -> bool {
        if self.methods.iter().all(|listed| listed.starts_with('!')) {
            self.methods.iter().all(|listed| listed[1..] != *method)
        } else {
            self.methods.iter().any(|listed| listed == method)
        }
    }
}

fn unusable(cause: impl std::fmt::Display) -> Error {
    invalid(format!("cannot set up TLS: {cause}"))
}

fn configure(dsn: &Dsn, mode: &str, authority: Option<&str>) -> Result<ClientConfig> {
    let mut config =
        freshet_tls::unauthenticated_client(rustls::DEFAULT_VERSIONS).map_err(unusable)?;
    if mode.starts_with("verify") {
        let file = authority.map(|path| ("ca_file".to_owned(), path.to_owned()));
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(tls::roots(&Options(file.into_iter().collect()))?);
        let verifier =
            WebPkiServerVerifier::builder_with_provider(roots.into(), freshet_tls::provider());
        let verifier = verifier.build().map_err(unusable)?;
        if mode == "verify-ca" {
            config.dangerous().set_certificate_verifier(Arc::new(AnyName(verifier)));
        } else {
            config.dangerous().set_certificate_verifier(verifier);
        }
    }
    if let Some(path) = dsn.get("sslcert") {
        let chain = CertificateDer::pem_file_iter(path).and_then(Iterator::collect);
        let chain = chain.map_err(|_| unusable("sslcert has no certificate in PEM form"))?;
        let key = PrivateKeyDer::from_pem_file(dsn.get("sslkey").unwrap_or(path))
            .map_err(|_| unusable("sslkey has no key in PEM form"))?;
        let own = CertifiedKey::from_der(chain, key, &freshet_tls::provider()).map_err(unusable)?;
        config.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(own));
    }
    Ok(config)
}

/// `verify-ca`. The inner verifier looks at the name last, once the chain has passed.
#[derive(Debug)]
struct AnyName(Arc<WebPkiServerVerifier>);

impl ServerCertVerifier for AnyName {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        match self.0.verify_server_cert(certificate, chain, name, ocsp, now) {
            Err(rustls::Error::InvalidCertificate(
                CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. },
            )) => Ok(ServerCertVerified::assertion()),
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.0.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.0.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_verify_schemes()
    }
}

/// `tls-server-end-point` of RFC 5929: a certificate's hash, by the function that its signature
/// uses, or by SHA-256 in place of SHA-1. `None` unless RSA or ECDSA has signed it.
pub fn end_point(certificate: &[u8]) -> Option<Vec<u8>> {
    let (fields, _) = der_item(certificate)?;
    let (_, after_subject) = der_item(fields)?;
    let (algorithm, _) = der_item(der_item(after_subject)?.0)?;
    let hash = match algorithm {
        [0x2a, 0x86, 0x48, 0x86, 0xf7, 0x0d, 1, 1, 5 | 11]
        | [0x2a, 0x86, 0x48, 0xce, 0x3d, 4, 3, 2] => &digest::SHA256,
        [0x2a, 0x86, 0x48, 0x86, 0xf7, 0x0d, 1, 1, 12]
        | [0x2a, 0x86, 0x48, 0xce, 0x3d, 4, 3, 3] => &digest::SHA384,
        [0x2a, 0x86, 0x48, 0x86, 0xf7, 0x0d, 1, 1, 13]
        | [0x2a, 0x86, 0x48, 0xce, 0x3d, 4, 3, 4] => &digest::SHA512,
        _ => return None,
    };
    Some(digest::digest(hash, certificate).as_ref().to_vec())
}

/// The contents of the first item in DER, and what follows that item.
fn der_item(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let [_tag, first, rest @ ..] = bytes else { return None };
    if *first < 0x80 {
        return rest.split_at_checked(usize::from(*first));
    }
    let (digits, rest) = rest.split_at_checked(usize::from(first & 0x7f))?;
    rest.split_at_checked(digits.iter().fold(0, |length, digit| length << 8 | usize::from(*digit)))
}
