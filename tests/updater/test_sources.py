"""Finding and downloading releases from GitHub, a web site and a local folder."""

import random

import pytest

from protocols.errors import Code, RpcError
from protocols.update import Exact, Ref, StagingExact
from tests.support.releases import contents
from tests.support.repository import API, GitHub

BULK = {"lib/bulk": random.Random(1).randbytes(600_000)}


@pytest.fixture
def github(board, site):
    with GitHub(site) as github:
        source = f'type = "github_releases", repo = "ducks/duck", api_url = "{github.url}"'
        board.configure(component=f"source = {{ {source} }}")
        yield github


def release(board, github, version, tag=None, **flags):
    board.publish(version)
    github.add(tag or f"daemon-v{version}", version, **flags)


def failure(board, *arguments, code=Code.NETWORK):
    with pytest.raises(RpcError) as caught:
        board.apply(*arguments)
    assert (caught.value.code, board.live) == (code, "1.0.0")
    return caught.value.message


def test_latest_is_the_highest_stable_version_on_any_page(board, github):
    release(board, github, "1.9.0")
    for number in range(230):
        github.add(f"models-v9.{number}.0")
    release(board, github, "1.10.0")
    release(board, github, "2.0.0", draft=True)
    release(board, github, "2.1.0", prerelease=True)
    release(board, github, "2.2.0-rc.1")
    github.add("daemon-vnext")
    assert board.apply().to == "1.10.0"
    assert github.quota == 60 - 3


def test_candidates_branches_and_named_versions_are_found_by_tag(board, github):
    release(board, github, "1.1.0", "daemon-staging-v1.1.0", prerelease=True)
    release(board, github, "1.2.0", "daemon-staging-v1.2.0", prerelease=True)
    release(board, github, "0.1.0-dev.5", "daemon-dev-me/fix", prerelease=True)
    assert "no release tagged daemon-v" in failure(board)
    assert board.apply("staging").to == "1.2.0"
    assert board.apply(StagingExact(staging_exact="1.1.0")).to == "1.1.0"
    assert board.apply(Ref(ref="me/fix")).to == "0.1.0-dev.5"


def test_a_tag_with_another_versions_manifest_is_refused(board, github):
    release(board, github, "0.9.0", "daemon-v1.1.0")
    for target in ("latest", Exact(exact="1.1.0")):
        assert "is for 0.9.0" in failure(board, target, code=Code.VERIFICATION_FAILED)


def test_the_token_opens_a_private_repository_and_goes_nowhere_else(board, github, site):
    github.token = "s3cret"
    board.publish("1.1.0", sig_url=f"{site.url}/api.github.com/signature")
    (site.folder / "api.github.com").mkdir()
    (site.folder / "daemon-1.1.0.tar.zst.minisig").rename(site.folder / "api.github.com/signature")
    github.add("daemon-v1.1.0", "1.1.0")
    assert "GITHUB_TOKEN" in failure(board)
    board.token = "s3cret\nand a stray line"
    assert "malformed" in failure(board)
    board.token = "s3cret"
    assert board.apply().to == "1.1.0"
    assert [headers["Authorization"] for _, headers in site.requests] == [None] * 4
    assert not [name for name, data in contents(board.layout.state).items() if b"s3cret" in data]


def test_an_expired_token_is_named_and_not_retried(board, github):
    release(board, github, "1.1.0")
    board.token = "s3cret"
    message = failure(board)
    assert "GITHUB_TOKEN is wrong, expired or revoked" in message
    assert ("s3cret" in message, len(github.requests)) == (False, 1)
    board.token = None
    github.fixed_replies[API] = (401,)
    assert "GITHUB_TOKEN is not set" in failure(board)


def test_a_rate_limit_says_when_to_try_again(board, github):
    github.quota = 0
    assert "try again in 20 min, or set GITHUB_TOKEN" in failure(board)
    github.fixed_replies[API] = (429, "", {"Retry-After": 120})
    assert "try again in 2 min" in failure(board)
    assert len(github.requests) == 2


def test_a_captive_portal_is_named(board, github):
    github.fixed_replies[API] = (200, "<html>Sign in</html>")
    assert "captive portal" in failure(board)


def test_a_download_resumes_through_a_redirect(board, github, site):
    board.publish("1.1.0", BULK)
    github.add("daemon-v1.1.0", "1.1.0")
    site.cut_after_bytes = [200_000]
    assert board.apply().to == "1.1.0"
    assert site.requests[-1][1]["Range"] == "bytes=200000-"


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        ((302, "", {"Location": "/manifest.json"}), "more than 5 redirects"),
        ((302, "", {"Location": "file:///nowhere"}), "is not http or https"),
        ((200, " " * 1_100_000), "larger than"),
        ((503,), "503"),
    ],
)
def test_a_broken_site_is_a_network_error(board, site, reply, words):
    site.fixed_replies["/manifest.json"] = reply
    assert words in failure(board)


@pytest.mark.parametrize("served", [True, False], ids=["site", "local folder"])
def test_a_folder_holds_candidates_and_branches_in_subfolders(board, request, served):
    if served:
        request.getfixturevalue("site")
    top = board.publisher.folder
    for subfolder, version in (("staging", "1.2.0-rc.1"), ("ref/me/fix", "1.0.1-dev")):
        board.publisher.folder = top / subfolder
        board.publisher.folder.mkdir(parents=True)
        board.publish(version)
    assert board.apply().outcome == "already_current"
    assert board.apply("staging").to == "1.2.0-rc.1"
    assert board.apply(Ref(ref="me/fix")).to == "1.0.1-dev"
    assert board.apply(Exact(exact="1.0.0")).to == "1.0.0"


@pytest.mark.parametrize("honours_range", [True, False])
def test_a_cut_download_is_refused_and_then_resumed_after_a_restart(board, site, honours_range):
    size = board.publish("1.1.0", BULK).stat().st_size
    site.honours_range = honours_range
    site.cut_after_bytes = [400_000, 0, 0, 0, 0]
    assert "bytes early" in failure(board)
    board.engine().recover(starting=True)
    site.sent_bytes = 0
    assert board.apply().to == "1.1.0"
    assert site.requests[-1][1]["Range"] == "bytes=400000-"
    missing = size - 400_000 if honours_range else size
    assert 0 < site.sent_bytes - missing < 2000
    assert (board.install_dir / "current/lib/bulk").read_bytes() == BULK["lib/bulk"]


def test_a_download_keeps_retrying_while_each_attempt_receives_something(board, site):
    board.publish("1.1.0", BULK)
    site.cut_after_bytes = [50_000] * 11
    assert board.apply().to == "1.1.0"


@pytest.mark.parametrize(
    ("cuts", "delays_s"), [([0, 0, 0], [1, 2, 4]), ([0, 0, 1000, 0], [1, 2, 0.5, 1])]
)
def test_retries_back_off_until_an_attempt_receives_something(board, site, cuts, delays_s):
    board.publish("1.1.0", BULK)
    site.cut_after_bytes = list(cuts)
    slept_s = []
    board.sleep = slept_s.append
    assert board.apply().to == "1.1.0"
    assert slept_s == delays_s


@pytest.mark.parametrize("kept", [b"\0" * 1000, b"\0" * 700_000], ids=["damaged", "too long"])
def test_a_damaged_partial_download_is_fetched_again(board, site, kept):
    board.publish("1.1.0", BULK)
    site.cut_after_bytes = [1000, 0, 0, 0, 0]
    failure(board)
    (part,) = board.component.store.downloads.iterdir()
    part.write_bytes(kept)
    assert board.apply().to == "1.1.0"


def fetched(site):
    return {path.rpartition(".0.")[2] for path, _ in site.requests if path.endswith(".zst")}


def test_unchanged_files_are_reused_from_any_older_release(board, site):
    board.install("1.1.0", BULK)
    site.requests.clear()
    site.sent_bytes = 0
    board.publish("1.7.0", BULK, reuse=True)
    assert board.apply().to == "1.7.0"
    assert (fetched(site), site.sent_bytes < 5000) == ({"index.zst", "code.tar.zst"}, True)
    old, new = (board.component.store.path(version) for version in ("1.1.0", "1.7.0"))
    assert (new / "lib/bulk").samefile(old / "lib/bulk")
    assert (contents(new).keys(), b"1.7.0" in contents(new)["bin/robot"]) == (
        contents(old).keys(),
        True,
    )


def test_golden_shares_no_file_with_its_successor(board):
    board.install("1.1.0", reuse=True)
    assert (board.install_dir / "current/lib/dependency.so").stat().st_nlink == 1
    assert "reused" in str(board.component.history.transcript(None))


@pytest.mark.parametrize(
    "damaged",
    [
        "opt/robot/daemon/current/lib/dependency.so",
        "published/daemon-1.1.0.index.zst",
        "published/daemon-1.1.0.code.tar.zst",
    ],
)
@pytest.mark.parametrize("how", ["changed", "missing"])
def test_the_whole_release_is_the_fallback(board, site, damaged, how):
    board.publish("1.1.0", reuse=True)
    path = board.root / damaged
    path.unlink() if how == "missing" else path.write_bytes(path.read_bytes()[::-1])
    assert board.apply().to == "1.1.0"
    assert "tar.zst" in fetched(site)
    assert (board.install_dir / "current/lib/dependency.so").read_text().startswith("the same")


@pytest.mark.parametrize("path", ["manifest.json", "manifest.json.minisig", "daemon-1.1.0.tar.zst"])
@pytest.mark.parametrize(
    "reply",
    [
        (200, "\n<!DOCTYPE html><title>Sign in</title>"),
        (200, "Welcome to the hotel", {"Content-Type": "text/html; charset=utf-8"}),
        (302, "", {"Location": "/login"}),
        (511, "<html>"),
    ],
    ids=["page", "page with no tags", "redirect", "511"],
)
def test_a_captive_portals_page_is_not_blamed_on_the_signature(board, site, path, reply):
    board.publish("1.1.0")
    site.fixed_replies = {f"/{path}": reply, "/login": (200, "<html>Sign in</html>")}
    with pytest.raises(RpcError, match="captive portal") as caught:
        board.apply()
    assert caught.value.code == Code.NETWORK
    site.fixed_replies.clear()
    assert board.apply().to == "1.1.0"


def test_a_manifest_that_its_server_labels_as_html_is_still_read(board, site):
    board.publish("1.1.0")
    for name in ("manifest.json", "manifest.json.minisig"):
        text = (board.publisher.folder / name).read_text()
        site.fixed_replies[f"/{name}"] = (200, text, {"Content-Type": "text/html"})
    assert board.apply().to == "1.1.0"
