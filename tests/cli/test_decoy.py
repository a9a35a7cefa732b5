import json
from pathlib import Path

import pytest

from holdwire.analysis.decoys import KINDS, DecoyIndex, make
from holdwire.analysis.secrets import scan
from holdwire.errors import HoldwireError
from holdwire.state import planting


@pytest.mark.parametrize("kind", KINDS)
def test_a_decoy_is_unique_and_passes_for_a_real_key(kind):
    (decoy, text), (_, other) = make(kind, "wiki"), make(kind, "wiki")
    known = DecoyIndex([decoy]).known
    assert len(scan(text.encode())) == text.count("=")
    assert {secret.about.decoy for secret in scan(text.encode(), known)} == {decoy.id}
    assert not any(secret.about.decoy for secret in scan(other.encode(), known))


def test_plant_list_and_remove(cli, guard, tmp_path):
    planted = json.loads(cli("decoy", "plant", "--json").stdout)
    path = Path(planted["place"])
    assert path.parent == tmp_path
    assert json.loads(cli("decoy", "list", "--json").stdout) == [planted | {"condition": "planted"}]
    assert guard.session().check("post_message", {"text": path.read_text()}).source == "decoy"
    assert "deleted" in cli("decoy", "remove", path.name).stdout
    assert not path.exists()
    assert planting.planted(guard.control) == []


def test_a_decoy_for_another_place_is_printed(cli, guard):
    text = cli("decoy", "plant", "--kind", "github", "--place", "the billing wiki").stdout
    assert "planted in the billing wiki" in guard.session().check("post_message", {"text": text}).message
    assert "leaked from the billing wiki" in cli("decoy", "identify", input=text.encode().hex()).stdout


def test_a_users_data_is_never_lost(guard, tmp_path):
    mine = tmp_path / ".env"
    mine.write_text("mine")
    (tmp_path / "link").symlink_to(tmp_path / "absent")
    for path in (mine, tmp_path / "link"):
        with pytest.raises(HoldwireError, match="already exists"):
            planting.plant(guard.control, path, by="lee")
    assert (mine.read_text(), planting.planted(guard.control)) == ("mine", [])
    decoy = planting.plant(guard.control, tmp_path, by="lee")
    Path(decoy.place).write_text("edited")
    assert planting.condition(decoy) == "changed"
    assert not planting.remove(guard.control, decoy, by="lee")
    assert Path(decoy.place).read_text() == "edited"


def test_mistakes_are_explained(guard, tmp_path):
    with pytest.raises(HoldwireError, match="did you mean `github`"):
        planting.plant(guard.control, tmp_path, "githb", by="lee")
    with pytest.raises(HoldwireError, match="cannot create"):
        planting.plant(guard.control, tmp_path / "no" / "such", by="lee")
    with pytest.raises(HoldwireError, match="no decoy has the id or place `x`"):
        planting.find(guard.control, "x")


def test_the_demo_trips_a_decoy_and_leaves_nothing(cli, home):
    shown = json.loads(cli("decoy", "demo", "--json").stdout)
    steps = [(each["verdict"], each["source"]) for each in shown["decisions"]]
    assert steps == [("allow", "policy"), ("deny", "decoy"), ("deny", "containment")]
    assert list(home.iterdir()) == []
