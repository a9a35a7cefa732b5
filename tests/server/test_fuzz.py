from bench.endurance import fuzz


def test_schemathesis_finds_no_server_error(rig):
    done = fuzz(rig.url, rig.secrets["operator"], examples=2, phases="fuzzing")
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr
