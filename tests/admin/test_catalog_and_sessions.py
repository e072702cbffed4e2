import pytest

from tests.support.world import GIB, fresh

IPUX8 = {"name": "IPUx8", "ipus": 8, "cores": 16, "memory_bytes": 48 * GIB, "time_limit_seconds": 7200}


def test_a_machine_type_is_offered_changed_and_withdrawn(world, admin):
    world.host()
    api = world.api(world.user())
    assert admin("POST", "/machine-types", IPUX8, expect=201) == {**IPUX8, "enabled": True}
    workspace = world.workspace(machine_type="IPUx8")
    admin("PATCH", "/machine-types/ipux8", {"ipus": 2, "time_limit_seconds": 600})
    assert fresh(workspace).session.ipu_count == 8

    api("POST", f"/workspaces/{workspace.id}/stop")
    session = api("POST", f"/workspaces/{workspace.id}/start", {})["session"]
    assert (session["ipu_count"], session["time_limit_seconds"]) == (2, 600)

    admin("PATCH", "/machine-types/IPUx8", {"enabled": False})
    assert fresh(workspace).session.is_live
    assert (api("GET", "/machine-types")["count"], admin("GET", "/machine-types")["count"]) == (4, 5)
    assert admin("GET", "/events?kind=machine_type")["items"][0]["details"] == {
        "name": "IPUx8",
        "enabled": False,
    }


@pytest.mark.parametrize(
    ("field", "value", "status"),
    [
        ("name", "ipux4", 409),
        ("name", "files", 409),
        ("name", "..", 422),
        ("ipus", 3, 422),
        ("cores", 0, 422),
        ("memory_bytes", 24, 422),
        ("memory_bytes", 2**70, 422),
        ("time_limit_seconds", 9, 422),
        ("time_limit_seconds", 10**9, 422),
    ],
)
def test_a_bad_machine_type_is_refused(admin, field, value, status):
    assert admin("POST", "/machine-types", {**IPUX8, field: value}, expect=status)["field"] == field


@pytest.mark.parametrize("path", ["/machine-types/IPUx4", "/images/pytorch"])
def test_the_defaults_cannot_be_disabled(admin, path):
    assert admin("PATCH", path, {"enabled": False}, expect=409)["code"] == "is_the_default"


def test_a_disabled_image_starts_no_more_but_its_files_stay_in_reach(world, admin):
    world.host()
    api, workspace = world.api(world.user()), world.workspace(image="poplar", start=False)
    changed = admin("PATCH", "/images/poplar", {"enabled": False, "description": " Retired "})
    assert changed == {"name": "poplar", "description": "Retired", "enabled": False}
    assert api("POST", f"/workspaces/{workspace.id}/start", {}, expect=422)["code"] == "unknown_image"
    assert api("POST", f"/workspaces/{workspace.id}/open-files")["files_session"]["state"] == "starting"


def test_sessions_are_filtered_and_stopped_with_a_reason_their_owner_sees(world, admin):
    world.host()
    holder, waiter = world.session(machine_type="IPUx16"), world.session(world.user("student"))
    world.settle()

    def ids(query):
        return {each["id"] for each in admin("GET", f"/sessions?{query}")["items"]}

    assert ids("state=live") == {str(holder.id), str(waiter.id)}
    assert ids("state=queued") == ids("user=Student") == {str(waiter.id)}
    assert ids("host=pod16") == ids(f"workspace={holder.volume_id}") == {str(holder.id)}

    assert (
        admin("POST", f"/sessions/{holder.id}/stop", {"reason": "x" * 301}, expect=422)["field"] == "reason"
    )
    assert admin("POST", f"/sessions/{holder.id}/stop", {"reason": "<b>a class</b>"})["state"] == "stopping"
    world.settle()
    page = world.console(world.user()).get(f"/workspaces/{holder.volume_id}/")
    assert "An administrator stopped it: &lt;b&gt;a class&lt;/b&gt;" in page.text
    assert (fresh(holder).end_reason, fresh(waiter).state) == ("admin", "running")
    assert admin("GET", "/events?kind=session.stopping")["items"][0]["actor"] == "admin"
