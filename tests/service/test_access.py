import pytest

from benchmarks.harness import Api, Serve
from ivstack.census import SPEC as CENSUS
from tests.support import OLS, SPEC, inline, problem, study

KEYS = ["first-secret-key", "second-secret-key"]


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    with Serve(tmp_path_factory.mktemp("locked"), api_keys=", ".join(KEYS)) as serve:
        yield serve


@pytest.mark.parametrize("key", [None, "wrong", KEYS[0][:-1]])
def test_everything_but_health_docs_and_the_empty_page_needs_a_key(locked, key):
    stranger = Api(locked.url, key)
    for path in ["/healthz", "/readyz", "/docs", "/openapi.json", "/", "/page/main.js"]:
        assert stranger.get(path).is_success
    paths = stranger.get("/openapi.json").json()["paths"]
    for path in paths.keys() - {"/healthz", "/readyz"}:
        for method in paths[path]:
            problem(stranger.request(method, path.format(id="census80")), 401, "Bearer")


def test_one_key_cannot_touch_the_work_of_another(locked):
    owner, other = (Api(locked.url, key) for key in KEYS)
    dataset, retry = owner.upload(study()), {"Idempotency-Key": "same"}
    spec = SPEC | {"dataset_id": dataset, "keep_residuals": True}
    job = owner.finish(owner.post("/jobs", json=spec, headers=retry).json()["id"])
    for path, methods in other.get("/openapi.json").json()["paths"].items():
        for method in methods if "{id}" in path else []:
            id = dataset if path.startswith("/datasets") else job["id"]
            problem(other.request(method, path.format(id=id)), 404)
    own = other.run(inline())["id"]
    problem(other.get(f"/tables?jobs={own},{job['id']}"), 404)
    assert other.get(f"/tables?jobs={own}").is_success
    other.delete(f"/jobs/{own}")
    problem(other.post("/jobs", json=spec), 422, "no data set")
    assert other.get("/jobs").json()["data"] == other.get("/datasets").json()["data"] == []
    assert other.post("/jobs", json=inline(), headers=retry).json()["id"] != job["id"]
    assert owner.job(job["id"]) == job
    assert owner.get(f"/datasets/{dataset}").is_success


def test_cached_fits_of_the_bundled_data_are_private(locked):
    owner, other = (Api(locked.url, key) for key in KEYS)
    runs = [api.run(CENSUS | {"learners": OLS}) for api in (owner, other, owner)]
    assert [job["progress"]["fits_reused"] for job in runs] == [0, 0, 6]


def test_keys_and_data_reach_neither_logs_nor_redis(locked):
    api = Api(locked.url, KEYS[0])
    api.run(inline(study().assign(b=["private-one", "private-two"] * 200)))
    api.post("/datasets", files={"file": ("a.csv", b"a,b\n1,2\nprivate-three,3,4\n5,6")})
    refusal = api.post("/jobs", json=inline(folds="private-four"))
    assert "private" not in refusal.text
    assert not any(word in locked.log.read_text() for word in ["private", "secret"])
    saved = b"".join(path.read_bytes() for path in locked.log.parent.rglob("*.aof"))
    assert [b"ivstack:job" in saved, b"secret-key" in saved] == [True, False]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "evil.example"}, 403),
        ({"Host": "127.0.0.1.evil.example:80"}, 403),
        ({"Origin": "https://evil.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Host": "localhost:8000", "Origin": "http://localhost:8000"}, 200),
        ({"Host": "[::1]:8000"}, 200),
    ],
)
def test_without_keys_a_foreign_page_cannot_drive_the_service(api, headers, status):
    assert api.get("/jobs", headers=headers).status_code == status
