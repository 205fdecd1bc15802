//! Secrets. In a case, `§` stands for a generated value.

use mcp_pep_policy::detect::Detector::Secrets;

use super::generate::sample;
use super::{check, check_members};

#[track_caller]
fn check_with(pattern: &str, cases: &[&str]) {
    let value = sample(pattern);
    let cases: Vec<_> = cases.iter().map(|case| case.replace('§', &value)).collect();
    check(Secrets, &cases);
}

#[test]
fn passwords_are_found_in_assignments() {
    let cases = [
        "DB_PASSWORD=«§»",
        "export PGPASSWORD=«§»\nX=1",
        "a=1\\nDB_PASS=«§»\\nb=2",
        "+  password: «§» # old",
        "password = «§»",
        "password: '«§»'",
        r#"{"passwd":"«§»","user":"ada"}"#,
        r#"{\"password\": \"«§»\"}"#,
        "connect(password=\"«§»\")",
        "config['password'] = '«§»'",
        "'password' => '«§»',",
        "password := \"«§»\"",
        "password: str = \"«§»\"",
        "const SECRET: &str = \"«§»\";",
        "if password == \"«§»\":",
        "Server=db;Password=«§»;Database=x",
        "Password=«§»;User Id=ada",
        "CONTRASEÑA=«§»",
        "ada:«§»@tcp(db:3306)/app",
        "user: ada, password: «§»",
        " id | password\n----+---------\n  1 | «§»",
        "/login?password=«§»&next=1",
        "<password>«§»</password>",
        "run --password=«§» --verbose",
        "spring.datasource.password=«§»",
        "password\u{a0}=\u{a0}“«§»”",
        "- name: DB_PASSWORD\n  value: «§»",
        "<add key=\"Password\" value=\"«§»\"/>",
        "CREATE USER ada IDENTIFIED BY '«§»';",
        "user,password,role\nada,«§»,admin\nbo,«§»,user",
        "| User | Password |\n|---|---|\n| ada | `«§»` |",
        "password: \"«§»",
    ];
    check_with("[a-z]{5}[0-9]{3}[A-Z]!", &cases);
    check_with("swordfish", &cases);
    check_with(
        "[a-z]{6}[0-9]{2}",
        &[
            "the password is «§» now",
            "run --password «§» -v",
            "machine x login ada password «§»",
            "define('DB_PASSWORD', '«§»');",
            "**Password:** «§»",
            "| Password | «§» |",
            "password: |\n  «§»\n",
            "user=ada password=«§», retry",
            "user.setPassword(\"«§»\")",
        ],
    );
}

#[test]
fn a_password_is_covered_to_its_end() {
    check_with(
        "[a-z]{5}[0-9]",
        &[
            r#"password = "«§\"§»""#,
            "password: '«§''§»'",
            r#"{"log": "password=\"«§\\\"§»\"", "id": 1}"#,
            r#"{"cut": "password=\"«§»", "id": 1}"#,
            "PASSWORD=«§;§,§)»",
            "PASSWORD=«very_secret_password»",
            "export PASSWORD=«§.§»",
            "password: «Xk(§>Qp;zT]» # new",
            "user=ada password=«&Zq7kP[§,Lw» ok",
            "password: \"«§ §»\"",
            "password: «correct horse battery»\n",
            "postgres://ada:«§/§@§»@db.example.com/app",
        ],
    );
}

#[test]
fn keys_and_tokens_are_found_by_their_names() {
    check_with(
        "[A-Za-z0-9]{32}",
        &[
            "api_key: «§»",
            "X-Api-Key: «§»",
            "API key: «§»",
            "accessToken = \"«§»\"",
            "SECRET_KEY_BASE=«§»",
            "token=«§»",
            "MAPS_KEY=«§»",
            "//registry.example.com/:_authToken=«§»",
            "https://example.com/a?sv=1&sig=«§»",
            "Cookie: «theme=dark; sid=§»\nHost: x",
            r#"{"kty":"EC","x":"§§","d":"«§§»"}"#,
            "publicKeyToken=§",
            "ClientToken: §",
            "Sec-WebSocket-Key: §",
            "S3Key: §",
            "'AWS::IAM::AccessKey': '§'",
            "key: §",
            "public_key: §",
            "api_key_id: §",
            "nextPageToken: §",
            "\"next_token\": \"§\"",
            "NextContinuationToken=§",
            "page token: §",
            "idempotency_key=§",
            "commit §",
        ],
    );
}

#[test]
fn credentials_are_found_as_http_carries_them() {
    check_with(
        "[A-Za-z0-9]{24}",
        &[
            "Authorization: Bearer «§»",
            "-H 'authorization: token «§»'",
            "use Bearer «§».",
            "Authorization: Bearer «some-plain-words»",
            "https://ada:«§»@example.com/a@b",
            "redis://:«§»@cache:6379",
            "https://«§»@example.com/repo.git",
            "curl -s -u ada:«§» example.com",
            "https://hooks.slack.com/services/«T0/B0/§»",
        ],
    );
    // This is `a:b` and `user:pass`.
    check(
        Secrets,
        &["Authorization: Basic «YTpi»", "Basic «dXNlcjpwYXNz»"],
    );
}

#[test]
fn an_aws_secret_key_is_found_beside_its_id() {
    let id = sample("AKIA[A-Z2-7]{16}");
    check_with(
        "[A-Za-z0-9+/]{40}",
        &[
            &format!("ada,«{id}»,«§»"),
            "aws_secret_access_key = «§»",
            "ada,§",
        ],
    );
}

#[test]
fn a_private_key_is_found_whole_or_cut_short() {
    let (begin, end) = (
        sample("-{5}BEGIN RSA PRIVATE KEY-{5}"),
        sample("-{5}END RSA PRIVATE KEY-{5}"),
    );
    let cases = [
        "a\n«BEGIN\n§\n§\nAb==\nEND»\nb",
        r#""key": "«BEGIN\n§\n§\nEND»\n","#,
        "+«BEGIN\n+§\n+§\n+END»\n",
        "«BEGIN § § END»",
        "\"«BEGIN\\n\" +\n  \"§\\n\" +\n  \"END»\"",
        "1\t«BEGIN\n2\t§\n3\tEND»",
        "«BEGIN\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,00\n\n§\nEND»",
        "«BEGIN\n§\nAb3»",
        "«BEGIN\n§\nAb3»... (truncated)",
        "«BEGIN\n§»\n\nThe rest was left out.",
        "the tail:\n«§\n§\nAb==\nEND»",
        "starts_with(\"BEGIN\")",
        "BEGIN\n...\nEND",
    ];
    let cases = cases.map(|case| case.replace("BEGIN", &begin).replace("END", &end));
    check_with("[A-Za-z0-9+/]{64}", &cases.each_ref().map(String::as_str));
    check_with(
        "[A-Za-z0-9+/]{64}",
        &["-----BEGIN PUBLIC KEY-----\n§\n-----END PUBLIC KEY-----"],
    );
}

#[test]
fn a_putty_key_is_found_by_its_private_lines() {
    check_with(
        "[A-Za-z0-9][A-Za-z0-9+/]{63}",
        &[
            "Public-Lines: 1\n§\nPrivate-Lines: 2\n«§\n§»\n",
            "Private-Lines: 2\n<two lines>\nchecksum §",
        ],
    );
}

#[test]
fn a_short_prefix_inside_encoded_data_is_chance() {
    check_with("[A-Za-z0-9]{70}", &["§+AKC§", "§\n«AKC§»"]);
}

#[test]
fn a_members_name_makes_its_value_an_assignment() {
    let token = sample("[A-Za-z0-9]{32}");
    let found = format!("«{token}»");
    let header = format!("Bearer {found}");
    let signed = sample(r"eyJ[a-z]{20}\.eyJ[a-z]{20}\.[a-z]{43}");
    check_members(
        Secrets,
        [
            (Some("password"), "«swordfish»"),
            (Some("dbPassword"), "«correct horse battery»"),
            (Some("access_token"), &found),
            (Some("token"), &found),
            (Some("Authorization"), &header),
            (Some("nextPageToken"), &token),
            (Some("key"), &token),
            (Some("progressToken"), &token),
            (Some("password"), "${DB_PASSWORD}"),
            (Some("password"), "********"),
            (Some("password"), "Enter your password"),
            (Some("password_hint"), "swordfish"),
            (Some("token_type"), "Bearer"),
            (Some("max_tokens"), "100000"),
            (Some("PWD"), "/home/ada"),
            (Some("token"), "identifier"),
            (Some("nextPageToken"), &signed),
            (Some("note"), &format!("«{signed}»")),
        ],
    );
}

#[test]
fn placeholders_references_and_code_are_not_secrets() {
    check(
        Secrets,
        &[
            "PASSWORD=",
            "PASSWORD=\nUSER=ada",
            "PASSWORD=$DB_PASSWORD",
            "export PASSWORD=$OTHER; run",
            "PASSWORD=$OTHER, and more",
            "password: ${{ secrets.DB }}",
            "password: \"{{ password }}\"",
            "password: <password>",
            "API_KEY=your-api-key-here",
            "password: null",
            "password = \"\"",
            "password: [REDACTED:secrets]",
            "password: str",
            "password: Option<String>,",
            "password: SecretStr",
            "password?: string;",
            "password: &'a str,",
            "password = input(\"Password: \")",
            "self.password = password",
            "password = os.environ[\"DB_PASSWORD\"]",
            "connect(user=user, password=password)",
            "const secret = process.env.SECRET;",
            "token = base64url_encode(raw)",
            "\"password=\" + password + \"&user=\"",
            "PASSWORD_FIELD = \"password\"",
            "password_file: /run/secrets/db",
            "password: The password to log in with.",
            "[\"password\", \"username\"]",
            "Bearer authentication",
            "Basic information",
            "Authorization: Bearer $TOKEN",
            "Bearer resource_metadata=\"x\"",
            "postgres://user:password@host/db",
            "https://example.com:8080/a@b",
            "docker run -u 1000:1000",
            "sk-learn-is-a-library-for-learning",
            "hf_hub_download_with_a_very_long_name",
            "npm_config_registry_with_a_very_long_name",
            "tests passed: 12345",
            "PWD=/home/ada",
            "arn:aws:secretsmanager:us-west-2:1:secret:Orders-a1b2c3",
            "Bearer https://example.com/rfc6750",
            "#define CKO_SECRET_KEY 0x00000004UL",
            "NULL_PASSWORD = 1<<8,",
            "Basic SFNT/TrueType tables",
            "secret: [u8; 32],",
            "secret: OnceLock<Vec<u8>>,",
            "ExportKey: BCryptExportKeyFn,",
            "LONG_PASSWORD = 0x00000001;",
            "as identified by 0b0001.",
            "user_pass = '%s:%s'",
            "F(RSA, rsa_secret, a)\nF(DSA, dsa_secret, b)",
            "CLIENT_SECRET = 'clientSecret'",
            "password: newPassword",
            "password: 'DB_PASSWORD'",
            "fn check(password: &[u8])",
            "def f(password: bytes):",
            "secret: this.#secret",
            "ok ? `pass` : `fail1234`",
            "private_key: Ed25519PrivateKey | None",
            "\"auth-token\": \"^6.0.0\"",
            "token_expires: 2026-07-03T23:30:59Z",
            "existingSecret: app-keys",
            "type Event =\n  | \"api_key\"\n  | \"pull_request_review\"",
            "SECRET = r'[a-z0-9]{32}'",
            "Authorization: Bearer ACCESS_TOKEN",
            r##"(r#"{\"secret\":\""#, r#"\"}"#)"##,
            "\"passphrase\": \"string?\"",
            "{endToken:a&&a.join?a[a.length-1]:a}",
            "{passwordVerification:m&&P&&p>>8&255,signed:!0}",
            "if(r.password=null,t.at(-1)!=r.check)throw e",
        ],
    );
    check_with("x{36}", &["ghp_§", "sk-§", "token: §"]);
}

#[test]
fn many_harmless_assignments_in_one_word_hide_nothing_after_them() {
    let minified = "this.accessToken=e.accessToken,".repeat(100);
    check_with(
        "[A-Z]{4}[a-z]{4}[0-9]{4}",
        &[&format!("{minified}\nplain text\nDB_PASSWORD=«§»\nmore")],
    );
}

/// Prose is passed over in blocks, and a key id is as short as a token can be.
#[test]
fn the_shortest_token_is_found_at_every_offset() {
    let prose = "some words, ".repeat(20);
    let at_offset = |offset| format!("{} «§» {prose}", prose.split_at(offset).0);
    let cases: Vec<_> = (0..200).map(at_offset).collect();
    let cases: Vec<_> = cases.iter().map(String::as_str).collect();
    check_with("AKIA[A-Z2-7]{16}", &cases);
}
