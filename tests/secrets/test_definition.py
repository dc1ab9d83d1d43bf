import pytest

from flownb.secrets import definition, masking

GENERATED = "Zm9vYmFyYmF6cXV4MTIzNDU2Nzg5MGFiY2RlZg=="


@pytest.mark.parametrize(
    "name",
    [
        *("password", "DB_PASS", "PGPASSWORD", "db_pwd", "apiKey", "X-Api-Key"),
        *("ACCOUNT_KEY", "AWS_SECRET_ACCESS_KEY", "client_secret", "slack_token", "db_password_prod", "Authorization"),
        *("fs.s3a.secret.key", "credentials", "passphrase", "AIRFLOW__CORE__FERNET_KEY"),
    ],
)
def test_a_name_that_says_secret_makes_any_text_one(name):
    assert definition.is_secret(name, "opensesame")


@pytest.mark.parametrize(
    "name",
    [
        *("tokens", "token", "stripe_key", "secret_id", "AWS_ACCESS_KEY_ID", "auth"),
        *("dsn", "webhook_url"),
    ],
)
def test_a_name_that_leaves_it_open_counts_only_for_a_generated_text(name):
    assert definition.is_secret(name, GENERATED)
    assert not definition.is_secret(name, "quarterly")


@pytest.mark.parametrize(
    "name",
    [
        *("secretary", "n_tokens", "max_tokens", "tokenizer", "secret_name", "secretName"),
        *("token_url", "password_file", "next_page_token", "pad_token", "image_pull_secrets", "bypass"),
        *("passengers", "first_pass", "key", "cache_key", "partition_key", "has_password"),
        *("author"),
    ],
)
def test_other_names_say_nothing(name):
    assert not definition.is_secret(name, GENERATED)


@pytest.mark.parametrize(
    "text",
    [
        "mysql+pymysql://ada:@@@db/shop",
        "Authorization: Bearer @@",
        "Authorization: Basic @@",
        "host=db password=@@ user=ada",
        "Server=db;Pwd=@@;Uid=ada",
        "AccountName=shop;AccountKey=@@;EndpointSuffix=core",
        "export API_TOKEN=@@",
        "https://shop.invalid/v1?api_key=@@&day=1",
        '{"user": "ada", "password": "@@"}',
        "password: @@",
        "dump --user ada --password @@ --all",
        "curl -s -u ada:@@ https://shop.invalid",
        "create user ada with password '@@'",
        "-----BEGIN PRIVATE KEY-----\n@@",
    ],
)
def test_a_secret_that_shows_by_its_form_is_masked_without_being_known(text):
    assert masking.mask(text.replace("@@", "Zq7hunter2Pw9", 1)) == text.replace("@@", "***", 1)


@pytest.mark.parametrize(
    "text",
    [
        "connect(user=login, password=conn.password)",
        "connect(password=pw, host=host)",
        "token = os.environ['API_TOKEN']",
        "KeyError: 'password'",
        "Invalid token: expired",
        "the bearer of bad news",
        "postgres://ada:{{ conn.db.password }}@db postgres://ada:$PW@db postgres://user:password@host",
        "export API_TOKEN=$TOKEN --password ${PW} --token-file /run/token",
        "max_tokens=4096 secret_name=db-login PWD=/home/ada",
    ],
)
def test_code_prose_and_placeholders_are_left_alone(text):
    assert masking.mask(text) == text
