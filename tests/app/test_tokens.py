import pytest

from jointpls_app.services import tokens
from jointpls_app.services.errors import NotFound, Unauthorized


def test_a_made_up_first_token_is_kept_and_stays_revoked(backend):
    backend.settings.token = None
    assert tokens.admit_first_user(backend)
    token = backend.settings.kept_token()
    assert tokens.admit_first_user(backend)
    assert tokens.authenticate(backend, token)
    assert tokens.revoke(backend, tokens.FIRST_USER) == 1
    assert not tokens.admit_first_user(backend)
    with pytest.raises(Unauthorized):
        tokens.authenticate(backend, token)


def test_changing_the_configured_token_keeps_the_user_and_retires_the_old_token(backend):
    old = backend.settings.token
    tokens.admit_first_user(backend)
    user = tokens.authenticate(backend, old)
    backend.settings.token = "another"
    tokens.admit_first_user(backend)
    assert tokens.authenticate(backend, "another") == user
    with pytest.raises(Unauthorized):
        tokens.authenticate(backend, old)
    with pytest.raises(Unauthorized):
        tokens.redeem(backend, tokens.ticket(old, 60))


def test_tokens_of_one_name_are_one_user_and_can_be_revoked_together(backend):
    ada, again, bob = (tokens.create(backend, name) for name in ("ada", "ada", "bob"))
    assert tokens.authenticate(backend, ada) == tokens.authenticate(backend, again)
    assert tokens.revoke(backend, "ada") == 2
    assert tokens.authenticate(backend, bob)
    with pytest.raises(NotFound):
        tokens.revoke(backend, "ada")


@pytest.mark.parametrize("second_token", [None, "another"])
def test_a_second_serve_on_one_home_leaves_the_running_one_its_token(deployment, second_token):
    first = deployment.serve(workers=0)
    second = deployment.serve(workers=0, token=second_token)
    dataset = first.upload(b"id,a\n", "matrix")
    assert second.client.get(f"/datasets/{dataset}").status_code == 200
    assert second.client.get("/jobs", headers=first.client.headers).status_code == 401
    listing = deployment.command("token", "list", token=second_token).stdout
    assert [line.split()[-2] for line in listing.splitlines()[1:]] == ["unset", "active"]
    assert deployment.command("token", "revoke", tokens.FIRST_USER).returncode == 0
    assert [each.client.get("/jobs").status_code for each in (first, second)] == [401, 401]
