use super::*;

/// Arguments are separated by `¦`.
fn masked(line: &str) -> String {
    let mut arguments: Vec<_> = line.split('¦').map(str::to_owned).collect();
    mask(&mut arguments);
    arguments.join("¦")
}

/// Command lines as they must come out, with `***` where the secret was.
const SECRETS: &[&str] = &[
    "app¦--password=***",
    "app¦--db-password¦***¦--fast",
    "java¦-Dspring.datasource.password=***",
    "env¦AWS_SECRET_ACCESS_KEY=***¦app",
    "curl¦-d¦user[password]=***",
    "curl¦-d¦a=1&user[password]=***",
    "kubectl¦--from-literal=password=***",
    "aws¦configure¦set¦aws_secret_access_key¦***",
    "app¦--db=postgres://me:***@db/x",
    "git¦https://***@host/repo",
    "curl¦https://h/p?a=1&token=***&b=2",
    "curl¦https://hooks.slack.com/services/***",
    "curl¦-H¦Authorization: ***",
    "curl¦-HAuthorization:***",
    "curl¦-u¦me:***",
    "curl¦-sSu¦me:***",
    "curl¦-ume:***",
    "curl¦-sume:***",
    "curl¦--user=me:***",
    "curl¦--proxy-user¦me:***",
    "/bin/mysqldump¦-p***",
    "sudo¦docker¦exec¦db¦mysql¦-uroot¦-p***¦shop",
    "sshpass¦-p¦***¦ssh¦-p¦22",
    "redis-cli¦-a¦***¦ping",
    "docker¦login¦-p¦***",
    "openssl¦enc¦-aes-256-cbc¦-k¦***¦-in¦a",
    "openssl¦enc¦-K¦***",
    "openssl¦dgst¦-hmac¦***",
    "openssl¦enc¦-pass¦***",
    "ssh-keygen¦-N¦***",
    "unrar¦x¦-p***",
    "sqlplus¦me/***",
    "smbclient¦-U¦me%***",
    "java¦-Durl=jdbc:oracle:thin:me/***@//db:1521/x",
    "java¦jdbc:oracle:thin:me/***@tcps://db:1521/x",
    "app¦me:***@tcp(db:3306)/shop",
    "app¦--dsn=me:***@unix(/run/db)/shop",
    "app¦me:***@db",
    r#"app¦{"dsn": "me:***@tcp(db)/shop"}"#,
    r#"app¦{"a": 1, "api_key": "***"}"#,
    r#"app¦[{"name": "API_TOKEN", "value": "***"}, {"name": "MODE", "value": "fast"}]"#,
    r#"app¦[{"value":"fast","name":"MODE"},{"value":"***","name":"API_TOKEN"}]"#,
    r#"app¦{\"name\":\"API_TOKEN\",\"value\":\"***\"}"#,
    "app¦- name: API_TOKEN\n  value: ***\n- name: MODE\n  value: fast",
    "aws¦Name=DB_PASSWORD,Value=***",
    "psql¦-c¦ALTER ROLE me PASSWORD '***'",
    "mysql¦-e¦CREATE USER me IDENTIFIED BY '***'",
    "python¦-c¦run(['mysql', '-p***', 'shop'])",
    "sh¦-c¦app --token *** && ls",
    "sh¦-c¦A=1 PGPASSWORD='***' psql",
    "sh¦-c¦x=$(mysql \\\n -p***); mkdir -pv x",
    "sh¦-c¦echo don't; mysql -p***",
];

fn as_script(line: &str, quote: fn(&str) -> String) -> String {
    let words: Vec<_> = line.split('¦').map(quote).collect();
    format!("sh¦-c¦cd /; {} | cat", words.join(" "))
}

const QUOTING: [fn(&str) -> String; 3] = [
    |word| format!("'{}'", word.replace('\'', r"'\''")),
    |word| format!("\"{}\"", word.replace('\\', r"\\").replace('"', "\\\"")),
    |word| {
        let escaped = |c| match c {
            '\n' => "'\n'".into(),
            'a'..='z' | '0'..='9' | '-' => c.to_string(),
            _ => format!("\\{c}"),
        };
        word.chars().map(escaped).collect()
    },
];

#[test]
fn secrets_are_masked() {
    for expected in SECRETS {
        assert_eq!(masked(&expected.replace(MASK, "hunter2")), *expected);
    }
}

#[test]
fn secrets_are_masked_in_scripts_within_scripts() {
    for line in SECRETS {
        for inner in QUOTING {
            let script = as_script(&line.replace(MASK, "hunter2"), inner);
            let nested = QUOTING.map(|outer| as_script(&script, outer));
            for line in nested.iter().chain([&script]) {
                assert!(!masked(line).contains("hunter2"), "{line}");
            }
        }
    }
}

#[test]
fn no_part_of_an_odd_secret_is_left() {
    for (line, expected) in [
        ("app¦--password=x y", "app¦--password=***"),
        ("app --token a|b(c -v", "app --token *** -v"),
        ("app¦db://me:p/w@d@db/x", "app¦db://me:***@db/x"),
        ("app¦me:/p:w@d@tcp(db)/x", "app¦me:***@tcp(db)/x"),
        ("sh¦-c¦mysql -p'x; y' db", "sh¦-c¦mysql -p'***' db"),
        ("sh¦-c¦a -H 'Cookie: a=b; c=d'", "sh¦-c¦a -H 'Cookie: ***'"),
        (
            r#"{"token": "x\" y\\", "a": 1}"#,
            r#"{"token": "***", "a": 1}"#,
        ),
        (r#"{"secrets": ["x]", "y"]}"#, r#"{"secrets": ***}"#),
        (
            r#"{"value":"x}","name":"PASS"}"#,
            r#"{"value":"***","name":"PASS"}"#,
        ),
        (r#"{"value": "x", "na"#, r#"{"value": "***", "na"#),
        ("app¦hf_abcdefghijklmnopqrstuvwxyz", "app¦***"),
        ("BEGIN PRIVATE KEY-----\nx\ny", "BEGIN PRIVATE KEY-----***"),
    ] {
        assert_eq!(masked(line), expected);
    }
}

#[test]
fn a_password_that_was_cut_is_masked() {
    for (cut, expected) in [
        ("db://me:hunt", "db://me:***"),
        ("--dsn=me:hunt", "--dsn=me:***"),
        ("db://me:***@ho", "db://me:***@ho"),
        ("db://host/a:b", "db://host/a:b"),
    ] {
        let mut argument = cut.to_owned();
        mask_cut_end(&mut argument);
        assert_eq!(argument, expected);
    }
}

#[test]
fn the_rest_is_untouched() {
    for line in [
        "python¦train.py¦--tokenizer¦bert¦--max-tokens=512¦--author¦me",
        "python¦-u¦train.py¦--name=run¦--value=3",
        "app¦--no-password¦--verbose",
        "app¦-url=http://host:80/",
        "mysql¦-p¦shop",
        "ssh¦-p22¦me@host",
        "openssl¦req¦-keyout¦a.pem",
        "rsync¦me@host:/data¦host:/a@b",
        "docker¦run¦python:3.13@sha256:0123",
        "npm¦https://host/@scope/package",
        "cat¦/run/secrets/a",
        "java¦-Xmx2g¦-XX:+UseG1GC¦-cp¦/a.jar:/b@2/c.jar¦jdbc:oracle:thin:@//db:1521/x",
        "postgres: app shop 10.0.0.1(5432) SELECT",
        "ray::ConsumerActor.run",
    ] {
        assert_eq!(masked(line), line);
        let script = as_script(line, QUOTING[0]);
        assert_eq!(masked(&script), script);
    }
}

proptest::proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn no_text_panics(
        line in r#"(token|--pass|name|value|mysql|-p|-u|://|jdbc:oracle:|[=:@/ '"é¦a-c{}\[\]\\,;\n\u{2003}]){0,40}"#
    ) {
        let mut line = masked(&line);
        mask_cut_end(&mut line);
        proptest::prop_assert!(!line.contains("--pass=a"));
    }
}
