"""Words that a question and its answer use for the same everyday thing."""

from memr3.text.words import terms

# How a question is put, not what it is about.
FRAMING_TERMS = frozenset(
    terms(
        "kind type sort name called mention tell say remind remember know please located "
        "currently current recently usually often long ago time thing get go happen talk discuss "
        "chat speak thanks anymore latest moment nowadays"
    )
)

# The question's word, then words that may stand for it in an answer.
_RELATED = """
live reside based: live move home reside settle relocate apartment
work job occupation profession employer employ career: work job employ hire career company
study school education degree: study school university college degree graduate
born birth: born birth
age old: age old turned born
spouse married marry: wife husband married wedding spouse
partner: partner girlfriend boyfriend wife husband
child kid: child kid son daughter baby
sibling: sibling brother sister
parent: parent mother father mom mum dad
mother mom mum: mother mom mum
father dad: father dad
pet: pet dog cat puppy kitten rabbit parrot hamster turtle
dog: dog puppy pup
cat: cat kitten
favorite like love enjoy prefer: favorite like love enjoy prefer fan
buy purchase: buy purchase order
travel trip visit vacation holiday: travel trip visit vacation holiday
start begin: start begin
finish complete: finish complete
book read: book novel read
movie film: movie film
instrument: instrument guitar piano violin cello drums flute clarinet
drink: drink tea coffee juice wine beer
allergy allergic: allergy allergic
die death: die death passed
"""
_TABLE = {
    asked: answers.strip()
    for words, answers in (line.split(":") for line in _RELATED.strip().splitlines())
    for asked in terms(words)
}
_TERMS = {asked: frozenset(terms(answers)) for asked, answers in _TABLE.items()}


def related_words(term: str) -> str:
    return _TABLE.get(term, "")


def related_terms(term: str) -> frozenset[str]:
    return _TERMS.get(term, frozenset())
