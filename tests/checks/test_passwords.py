import pytest

from flownb.checks import passwords

SECRET = "Zq7hunter2Pw9XkLmNo"


def found(code, name="dag.py"):
    return list(passwords.in_file(name, code.replace("@@", SECRET, 1).encode()))


@pytest.mark.parametrize(
    "code",
    [
        "DB_PASS = '@@'",
        "ACCOUNT_KEY: str = b'@@'",
        "STRIPE_KEY = '@@'",
        "user, password = 'ada', '@@'",
        "x = os.getenv('DB_PASSWORD', '@@')",
        "x = Variable.get('api_key', default_var='@@')",
        "token = os.environ.get('T') or '@@'",
        "x = {'Authorization': 'Bearer @@'}",
        "x = 'Bearer ' + '@@'",
        "x = f'postgres://{user}:@@@{host}/shop'",
        "x = '@@'\nconnect(password=x)",
        "get(url, auth=('ada', '@@'))",
        "ftp.login('ada', '@@')",
        "reader.option('password', '@@')",
        "run(['dump', '--password', '@@'])",
        "V1EnvVar(name='API_TOKEN', value='@@')",
        "params = {'password': Param('@@', type='string')}",
        "def f(*, api_key='@@'): ...",
        "x = 1  # password: @@",
        "'''Log in with postgres://ada:@@@db/shop'''",
        "JWT_SECRET = 'correct-horse-battery'",
    ],
)
def test_a_secret_in_code_is_found_and_not_repeated(code):
    (finding,) = found(code)
    assert (finding.rule, finding.where, finding.blocks) == ("password", "dag.py, line 1", True)
    assert SECRET not in str(finding)


@pytest.mark.parametrize(
    "code",
    [
        "Secret(deploy_type='env', deploy_target='DB_PASSWORD', secret='gke-secrets', key='shop__db_password')",
        "SECRET = 'gke-secrets'\nSecret('env', 'API_TOKEN', SECRET, 'token')",
        "pod = {'secretName': 'db-login', 'image_pull_secrets': 'registry'}",
        "API_KEY = 'shop_login'\nVariable.get(API_KEY)",
        "columns = {'token_transfers': 'block_number', 'credential': 'str'}",
        "FileSystem(token='google_default')",
        "tokens = ['quarterly', 'report']",
        "password = os.getenv('DB_PASSWORD', '')",
        "password = '{{ conn.db.password }}'",
        "api_key = '<your key>'",
        "x = f'postgres://{user}:{password}@{host}/shop'",
        "x = {'Authorization': f'Bearer {token}'}",
        "credentials = '/keys/shop.json'",
        "labels = {'password': 'Enter your password'}",
        "token_url = 'https://shop.invalid/oauth2/token'",
        "run(['dump', '--password', '--all'])",
        "# connect(password=password)",
    ],
)
def test_what_only_names_a_secret_is_no_finding(code):
    assert found(code) == []


def test_other_files_are_searched_as_text():
    assert [each.where for each in found("user: ada\npassword: @@\n", "db.yaml")] == ["db.yaml, line 2"]


@pytest.mark.parametrize(
    ("password", "code", "count"),
    [
        ("correcthorsebattery", "x = 'a correcthorsebattery b'", 1),
        ("sunshine", "x = 'sunshine'", 1),
        ("sunshine", "sunshine = 'hours of sunshine'", 0),
        ("warehouse", "conn_id = 'warehouse'", 0),
    ],
)
def test_a_known_password_is_found_unless_it_may_be_there_by_chance(monkeypatch, password, code, count):
    monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE", f"postgres://ada:{password}@db/shop")
    assert len(found(code)) == count
