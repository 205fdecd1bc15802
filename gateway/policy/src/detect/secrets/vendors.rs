//! The formats of vendors' keys that start with a fixed prefix.

/// The characters after a prefix.
#[derive(Clone, Copy)]
pub(super) enum Alphabet {
    Hex,
    /// Capital letters and digits
    Upper,
    Alphanumeric,
    /// Letters, digits, `_` and `-`
    Url,
    /// As `Url`, in parts that dots join
    Dotted,
    /// Both Base64 alphabets, with padding
    Base64,
}

impl Alphabet {
    pub(super) fn contains(self, byte: u8) -> bool {
        match self {
            Self::Hex => byte.is_ascii_hexdigit(),
            Self::Upper => byte.is_ascii_uppercase() || byte.is_ascii_digit(),
            Self::Alphanumeric => byte.is_ascii_alphanumeric(),
            Self::Url => byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-'),
            Self::Dotted => byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b'.'),
            Self::Base64 => {
                byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b'+' | b'/' | b'=')
            }
        }
    }
}

pub(super) struct Format {
    pub(super) prefixes: &'static [&'static str],
    pub(super) alphabet: Alphabet,
    /// The least and the most characters after the prefix.
    pub(super) min: usize,
    pub(super) max: usize,
}

/// Vendors lengthen their keys over time, so most formats have no greatest length.
const fn at_least(min: usize, alphabet: Alphabet, prefixes: &'static [&'static str]) -> Format {
    Format {
        prefixes,
        alphabet,
        min,
        max: usize::MAX,
    }
}

const fn exactly(length: usize, alphabet: Alphabet, prefixes: &'static [&'static str]) -> Format {
    Format {
        prefixes,
        alphabet,
        min: length,
        max: length,
    }
}

use Alphabet::{Alphanumeric, Base64, Dotted, Hex, Upper, Url};

pub(super) const AWS_KEY_IDS: &[&str] = &["AKIA", "ASIA", "ABIA", "ACCA"];

pub(super) const FORMATS: &[Format] = &[
    // AWS: key ids, Bedrock keys and session tokens
    exactly(16, Upper, AWS_KEY_IDS),
    exactly(17, Upper, &["A3T"]),
    at_least(
        60,
        Base64,
        &["ABSK", "bedrock-api-key-", "IQoJb3JpZ2lu", "FwoGZXIvYXdz"],
    ),
    // GitHub
    at_least(30, Dotted, &["ghs_"]),
    at_least(30, Url, &["ghp_", "gho_", "ghu_", "ghr_", "github_pat_"]),
    // GitLab
    at_least(
        20,
        Dotted,
        &[
            "glpat-",
            "gldt-",
            "glft-",
            "glsoat-",
            "glrt-",
            "glcbt-",
            "glimt-",
            "glptt-",
            "glagent-",
            "gloas-",
            "glffct-",
            "GR1348941",
        ],
    ),
    // Slack
    at_least(
        16,
        Dotted,
        &[
            "xoxb-", "xoxp-", "xoxa-", "xoxo-", "xoxs-", "xoxr-", "xoxc-", "xoxe-", "xoxe.",
            "xapp-",
        ],
    ),
    // Stripe
    at_least(
        16,
        Alphanumeric,
        &["sk_live_", "sk_test_", "rk_live_", "rk_test_"],
    ),
    at_least(24, Base64, &["whsec_"]),
    // Google: API keys, OAuth client secrets, access tokens and refresh tokens
    at_least(35, Url, &["AIza", "1//0"]),
    at_least(24, Url, &["GOCSPX-"]),
    at_least(20, Dotted, &["ya29."]),
    // OpenAI, Anthropic, OpenRouter, DeepSeek and others
    at_least(20, Url, &["sk-"]),
    // Hugging Face, Groq, xAI, Perplexity, Replicate, NVIDIA, Pinecone, LangSmith and Tavily
    at_least(
        30,
        Alphanumeric,
        &["hf_", "api_org_", "gsk_", "xai-", "pplx-", "r8_"],
    ),
    at_least(30, Url, &["nvapi-", "pcsk_", "lsv2_", "tvly-"]),
    // npm, PyPI, RubyGems, NuGet, crates.io, Docker Hub and Artifactory
    at_least(32, Alphanumeric, &["npm_"]),
    at_least(50, Url, &["pypi-AgE"]),
    at_least(48, Hex, &["rubygems_"]),
    exactly(43, Alphanumeric, &["oy2"]),
    exactly(32, Alphanumeric, &["cio"]),
    at_least(24, Url, &["dckr_pat_", "dckr_oat_"]),
    at_least(40, Alphanumeric, &["AKC", "cmVmdGtuOjAx"]),
    // Twilio, SendGrid, Mailgun, Brevo and Resend
    exactly(32, Hex, &["AC", "SK", "key-"]),
    at_least(60, Dotted, &["SG."]),
    at_least(60, Url, &["xkeysib-"]),
    exactly(33, Url, &["re_"]),
    // Square and Shopify
    at_least(22, Url, &["sq0atp-", "sq0csp-"]),
    at_least(32, Hex, &["shpat_", "shpca_", "shppa_", "shpss_"]),
    // DigitalOcean, Databricks, Heroku, Netlify, Fly.io, Supabase, PlanetScale and Tailscale
    at_least(64, Hex, &["dop_v1_", "doo_v1_", "dor_v1_"]),
    at_least(32, Hex, &["dapi", "sbp_"]),
    at_least(
        30,
        Url,
        &[
            "HRKU-",
            "nfp_",
            "fo1_",
            "pscale_tkn_",
            "pscale_pw_",
            "tskey-",
        ],
    ),
    at_least(20, Url, &["sb_secret_"]),
    // Vault, Doppler, 1Password, age and Pulumi
    at_least(24, Dotted, &["hvs.", "hvb.", "dp.pt.", "dp.st.", "dp.sa."]),
    at_least(50, Base64, &["ops_eyJ"]),
    at_least(58, Upper, &["AGE-SECRET-KEY-1"]),
    exactly(40, Hex, &["pul-"]),
    // Atlassian, Linear, Notion, Figma and Postman
    at_least(50, Base64, &["ATATT3", "ATCTT3"]),
    at_least(32, Alphanumeric, &["ATBB", "lin_api_", "ntn_"]),
    exactly(43, Alphanumeric, &["secret_"]),
    at_least(40, Url, &["figd_", "PMAK-"]),
    // Grafana, Sentry, New Relic and SonarQube
    at_least(32, Base64, &["glc_", "glsa_", "sntrys_", "sntryu_"]),
    exactly(27, Upper, &["NRAK-"]),
    exactly(40, Hex, &["sqp_", "squ_", "sqa_"]),
];
