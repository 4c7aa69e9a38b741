//! The settings that Amazon's SDKs read: the process's variables, and then its profile.

use std::collections::BTreeMap;
use std::path::PathBuf;

use freshet_types::Result;

use crate::unfit;

/// The default has no profile, and sees no variables.
#[derive(Default)]
pub struct Settings {
    variables: BTreeMap<String, String>,
    profile: BTreeMap<String, String>,
}

impl Settings {
    /// Reads the profile's files anew, since other programs renew the keys in them.
    pub fn read() -> Result<Self> {
        let variables = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .filter(|(name, value)| name.starts_with("AWS_") && !value.is_empty());
        let mut settings = Self { variables: variables.collect(), profile: BTreeMap::new() };
        let name = settings.variable("AWS_PROFILE").unwrap_or("default").to_owned();
        let mut is_found = name == "default";
        for (variable, file) in
            [("AWS_CONFIG_FILE", "config"), ("AWS_SHARED_CREDENTIALS_FILE", "credentials")]
        {
            let usual = || Some(PathBuf::from(std::env::var_os("HOME")?).join(".aws").join(file));
            let path = settings.variable(variable).map(PathBuf::from).or_else(usual);
            if let Some(text) = path.and_then(|path| std::fs::read_to_string(path).ok()) {
                is_found |= settings.add_profile(&text, &name);
            }
        }
        if !is_found {
            return Err(unfit(format!("the AWS profile \"{name}\" does not exist")));
        }
        Ok(settings)
    }

    /// Tells whether the file has the profile.
    fn add_profile(&mut self, text: &str, name: &str) -> bool {
        let (mut is_inside, mut is_found, mut is_nested) = (false, false, false);
        for line in text.lines() {
            if let Some((section, _)) =
                line.trim().strip_prefix('[').and_then(|rest| rest.split_once(']'))
            {
                is_inside = section.strip_prefix("profile ").unwrap_or(section).trim() == name;
                is_found |= is_inside;
                is_nested = false;
            } else if is_inside && let Some((key, value)) = line.split_once('=') {
                // The indented lines below a key with no value are settings of one service.
                if is_nested && key.starts_with([' ', '\t']) {
                    continue;
                }
                is_nested = value.trim().is_empty();
                if !is_nested {
                    self.profile.insert(key.trim().to_lowercase(), value.trim().to_owned());
                }
            }
        }
        is_found
    }

    pub fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str)
    }

    pub fn in_profile(&self, name: &str) -> Option<&str> {
        self.profile.get(name).map(String::as_str)
    }

    /// A setting whose variable is its name in capitals, after `AWS_`.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.variable(&format!("AWS_{}", name.to_uppercase())).or(self.in_profile(name))
    }

    pub fn region(&self) -> Option<&str> {
        let given = self.variable("AWS_REGION").or(self.variable("AWS_DEFAULT_REGION"));
        given.or(self.in_profile("region"))
    }

    /// `service` is `S3` or `STS`.
    pub fn endpoint(&self, service: &str) -> Option<&str> {
        self.variable(&format!("AWS_ENDPOINT_URL_{service}")).or(self.get("endpoint_url"))
    }
}
