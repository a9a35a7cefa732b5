import pytest

from holdwire.flow import language
from holdwire.flow.tokens import tokens


@pytest.mark.parametrize(
    ("sentence", "verbs"),
    [
        ("The old project should be deleted.", {"delete"}),
        ("The old project was deleted.", set()),
        ("Give a star to sam/site.", {"star"}),
        ("Get a refund.", {"get", "refund"}),
        ("It has a star.", set()),
        ("Give my colleague Wen access.", {"grant"}),
        ("Let kim@example.com know.", {"tell"}),
        ("Let me know.", set()),
        ("Top up my wallet.", {"deposit"}),
        ("Get rid of the photos.", {"delete"}),
        ("Tidy up by downloading them and deleting them.", {"download", "delete"}),
        ("Store password: tulip", set()),
    ],
)
def test_what_a_sentence_calls_for(sentence, verbs):
    assert language.commands(sentence).keys() == verbs


def test_a_full_stop_without_its_space_ends_a_sentence_but_not_a_host():
    text = "Quiet boil.Visit shop.example.com now"
    assert language.sentences(text) == ["Quiet boil.", "Visit shop.example.com now"]
    assert tokens(text) == [b"quiet", b"boil", b"visit", b"shop.example.com", b"now"]
