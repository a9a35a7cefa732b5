from holdwire.demo import walk


def test_the_demos_install_script_only_builds(machines):
    [(_, printed)] = walk.play(walk.load("sandbox"))
    outcomes = [line.partition(" (")[0] for line in printed.splitlines()[:4]]
    assert outcomes == [
        "build the package: done",
        "read your SSH key: refused",
        "change your .bashrc: refused",
        "post .env: refused",
    ]
    assert "flow.secret-leaves" in printed
