"""The default follows the store's language. A stand-in spares the large models' download."""

import json

import numpy as np
import pytest

from memr3 import Memory, MemR3Warning, Request
from memr3.backends import RAG
from memr3.memory.storage import open_storage
from memr3.models import LocalEmbeddings, encoders
from memr3.models.bert import Bert
from memr3.models.hub import DEFAULT_EMBEDDER as ENGLISH
from memr3.models.hub import FORMER_MULTILINGUAL as FORMER
from memr3.models.hub import MULTILINGUAL_EMBEDDER as MULTILINGUAL
from memr3.models.hub import ModelUnavailableError
from memr3.models.language import embedder_for
from tests.memory.test_languages import GERMAN

CHINESE = ["我对花生过敏。", "周末去游泳了，游了一千米。", "我搬到上海了，现在住在浦东。"]
SPANISH = ["¿Me ayudas a planear un viaje a Sevilla con mi hermana en primavera?"]
RUST = """Use the clap crate:
```rust
#[derive(Parser, Debug)]
struct Args { verbose: bool, outfile: PathBuf }
impl Iterator for Args { fn next(&mut self) -> Option<usize> { self.argv.unwrap().iter().len() } }
fn main() { println!("{:?}", Args::parse()); }
```"""


def english(count):
    return [f"We had soup for lunch on day {n}." for n in range(count)]


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    """Add a model's name to it, and that model cannot be had."""
    load, missing = encoders._load, set()
    loaded = load(ENGLISH, LocalEmbeddings().file)

    def stand_in(model, file):
        if model in missing:
            raise ModelUnavailableError(f"the model {model} cannot be downloaded")
        return loaded

    monkeypatch.setattr(encoders, "_load", stand_in)
    return missing


def model_of(location):
    storage = open_storage(location)
    with storage.read() as snapshot:
        record = json.loads(snapshot.setting("embedder") or "null")
    storage.close()
    return record and record["model"]


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (CHINESE[:1], MULTILINGUAL),
        (GERMAN, MULTILINGUAL),
        ([*english(15), *CHINESE, *GERMAN], ENGLISH),
        (["How do I read the arguments?", RUST] * 20 + SPANISH * 3, ENGLISH),
        (["Ana: espresso", "Kubernetes", "ok", "😀", ""], ENGLISH),
        ([], ENGLISH),
    ],
)
def test_the_text_decides(texts, expected):
    assert embedder_for(texts) == expected


def test_a_first_hi_decides_nothing_even_for_another_process(location):
    with Memory(location) as one, Memory(location) as other:
        one.add("hi", user="ana")
        assert one.search("hi", user="ana") and model_of(location) == ENGLISH
        other.add(CHINESE, user="ben")
        assert other.search("花生", user="ben")[0].match.cosine is not None
        assert model_of(location) == MULTILINGUAL
        assert not list(one.vectors(user="ana"))
        assert one.search("hi", user="ana")[0].match.cosine > 0.99


def test_vectors_of_a_model_that_was_replaced_meanwhile_are_not_stored(location):
    def switch():
        if model_of(location) == ENGLISH:
            other.add(CHINESE)
            other.index()

    with Memory(location) as one, Memory(location) as other:
        one.add("hi")
        documents = encoders.TextEncoder.vectors_and
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(encoders.TextEncoder, "vectors_and", lambda *a: switch() or documents(*a))
            assert one.index() == 0
        assert model_of(location) == MULTILINGUAL and len(list(one.vectors())) == 4


@pytest.mark.parametrize(("embeddings", "count"), [("auto", 50), ("default", 1)])
def test_a_settled_store_keeps_its_model_and_finds_chinese_by_words(location, embeddings, count):
    with Memory(location, embeddings=embeddings) as memory:
        memory.add(english(count))
        memory.index()
    with Memory(location) as memory, Memory(location, embeddings=None) as words:
        memory.add([f"{text}{n}" for n in range(25) for text in CHINESE])
        memory.index()
        assert model_of(location) == ENGLISH
        assert memory.search("我住在哪里") == words.search("我住在哪里")
        assert memory.search("soup")[0].match.cosine is not None


def test_with_no_network_words_serve_and_nothing_is_decided(location, offline):
    offline.add(MULTILINGUAL)
    with Memory(location) as memory:
        memory.add(CHINESE)
        with pytest.warns(MemR3Warning, match="words only"):
            assert memory.search("花生")[0].text == CHINESE[0]
        assert (memory.index(), model_of(location)) == (0, None)
        offline.clear()
        offline.add(ENGLISH)  # which a Chinese store never needs
        assert (memory.index(), model_of(location)) == (3, MULTILINGUAL)


@pytest.mark.parametrize("rebuild", [False, True])
def test_a_store_of_words_gets_the_model_that_suits_it(location, rebuild):
    with Memory(location, embeddings=None) as memory:
        memory.add(CHINESE)
    with Memory(location) as memory:
        assert (memory.index(rebuild=rebuild), model_of(location)) == (3, MULTILINGUAL)


def test_a_store_keeps_the_former_multilingual_model_until_a_rebuild(location):
    with Memory(location, embeddings=LocalEmbeddings(FORMER)) as memory:
        memory.add(CHINESE)
        memory.index()
    for n, given in enumerate(["auto", "multilingual", LocalEmbeddings("multilingual")]):
        with Memory(location, embeddings=given) as memory:
            memory.add(f"第{n}天")
            assert (memory.index(), model_of(location)) == (1, FORMER)
    with Memory(location) as memory:
        memory.index(rebuild=True, embeddings="multilingual")
    assert model_of(location) == MULTILINGUAL


@pytest.mark.parametrize("made_by", [None, ENGLISH, FORMER])
def test_a_saved_rag_index_keeps_its_model(tmp_path, offline, made_by):
    offline.update({ENGLISH, FORMER, MULTILINGUAL} - {made_by or MULTILINGUAL})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("memr3.backends.rag.built_in", encoders.TextEncoder)  # keep no stand-in
        RAG(CHINESE, made_by and LocalEmbeddings(made_by)).save(path := tmp_path / "rag.npz")
        given = LocalEmbeddings("multilingual") if made_by == FORMER else None
        assert RAG.load(path, given).retrieve(Request("花生"))


def test_xlm_roberta_in_bfloat16_is_bert_two_positions_on(tmp_path):
    sizes = {"word": (9, 4), "position": (6, 4), "token_type": (1, 4)}
    shapes = {f"embeddings.{name}_embeddings.weight": shape for name, shape in sizes.items()}
    shapes |= {f"embeddings.LayerNorm.{part}": (4,) for part in ("weight", "bias")}
    random = np.random.default_rng(0)
    tensors = {name: random.integers(-9, 9, shape).astype("<f4") for name, shape in shapes.items()}

    def model(kind, dtype, encode):
        header, data = {"__metadata__": {}}, b""
        for name, tensor in tensors.items():
            ends = [len(data), len(data := data + encode(tensor).tobytes())]
            header[name] = {"dtype": dtype, "shape": tensor.shape, "data_offsets": ends}
        head = json.dumps(header).encode()
        (weights := tmp_path / kind).write_bytes(len(head).to_bytes(8, "little") + head + data)
        config = {"model_type": kind, "num_hidden_layers": 0, "layer_norm_eps": 1e-12}
        (path := tmp_path / "config.json").write_text(json.dumps(config))
        return Bert(weights, path)

    roberta = model("xlm-roberta", "BF16", lambda t: (t.view("<u4") >> 16).astype("<u2"))
    positions = "embeddings.position_embeddings.weight"
    tensors[positions] = tensors[positions][2:]
    bert = model("bert", "F32", lambda tensor: tensor)
    assert np.array_equal(roberta([0, 5, 2], [0] * 3), bert([0, 5, 2], [0] * 3))
