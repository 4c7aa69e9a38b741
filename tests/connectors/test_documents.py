"""PDF and DOCX, the local model, and the example that joins them to llama.cpp."""

import io
import json
import shutil
import urllib.request
from pathlib import Path

import docx
import numpy as np
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download, snapshot_download
from llama_cpp import LlamaServer
from support import Receiver, Service, eventually, options
from tokenizers import Tokenizer

EXAMPLE = Path(__file__).parents[2] / "examples/document_alerts"
MINI = "sentence-transformers/all-MiniLM-L6-v2"


@pytest.fixture(scope="module")
def llama():
    server = LlamaServer()
    yield server
    server.close()


def test_pdf_and_docx_keep_their_paragraphs(freshet):
    document, saved = docx.Document(), io.BytesIO()
    document.add_heading("Café <rules>")
    document.add_paragraph("No ").add_run("dogs.").bold = True
    document.add_table(1, 1).cell(0, 0).text = "In a cell"
    document.save(saved)
    chunks = "SELECT chunk_text(parse_document(%s))"
    assert freshet(chunks, saved.getvalue()) == [("Café <rules>",), ("No dogs.",), ("In a cell",)]
    pdf = (EXAMPLE / "docs/shipping.pdf").read_bytes()
    assert [it.split()[0] for (it,) in freshet(chunks, pdf)] == ["Dispatch", "Shipping", "The"]
    for whole in (pdf, saved.getvalue()):
        cut = whole[: len(whole) // 2]
        found = freshet("SELECT parse_document(%s), document_error(%s) IS NULL", cut, cut)
        assert found == [(None, False)]


def test_local_embeddings_match_the_reference(freshet):
    folder = snapshot_download(MINI, allow_patterns=["*.json", "model.safetensors"])
    tokenizer = Tokenizer.from_file(f"{folder}/tokenizer.json")
    tokenizer.no_padding()
    tokenizer.enable_truncation(256)
    reference = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    reference = onnxruntime.InferenceSession(reference)
    freshet(f"CREATE MODEL mini {options(provider='local', path=folder)}")
    long = " ".join(f"Item {number} is in stock." for number in range(30)) + " Zebras graze." * 60
    for text in ("How long does shipping take?", "Größe: 東京 naïve 🙂\nCAFÉ", "a", long):
        ids = np.array([tokenizer.encode(text).ids])
        inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        expected = reference.run(None, inputs)[0][0].mean(axis=0)
        ((ours,),) = freshet("SELECT embed('mini', %s)::real[]", text)
        cosine = np.dot(ours, expected) / np.linalg.norm(expected)
        assert 0.999 <= cosine <= 1.001


def test_llama_cpp_embeds_and_refuses_what_is_too_long(freshet, llama):
    freshet(f"""CREATE MODEL m {options(provider="openai", url=f"{llama.url}/v1", model="any")};
        CREATE TABLE t (body text); INSERT INTO t VALUES ('one'), ('two'), (repeat('x y ', 900));
        CREATE MATERIALIZED VIEW v AS SELECT vector_dims(embed('m', body)) FROM t""")
    freshet("REFRESH MATERIALIZED VIEW v")
    freshet.fails("TABLE v", "54000")
    freshet("DELETE FROM t WHERE length(body) > 3")
    freshet("REFRESH MATERIALIZED VIEW v")
    assert freshet("TABLE v") == [(768,), (768,)]


class Recorder(Service):
    """Passes requests on, and keeps them."""

    def __init__(self, url):
        self.target, self.requests = url, []
        super().__init__()

    def answer(self, request):
        self.requests.append(request.body)
        onward = urllib.request.Request(self.target + request.route, request.body)
        with urllib.request.urlopen(onward) as response:
            return 200, response.read()


def test_the_example(freshet, llama, closing):
    def verdict(word):
        return 200, {"choices": [{"message": {"content": word}}]}

    writer, hook = closing(Recorder(llama.url)), closing(Receiver())
    judge = closing(Receiver(verdict("No."), verdict("Yes.")))
    docs = shutil.copytree(EXAMPLE / "docs", freshet.folder / "docs")
    (docs / "torn.pdf").write_bytes(b"%PDF-1.4 torn")
    script = (EXAMPLE / "pipeline.sql").read_text()
    for port, service in ((8080, writer), (8080, judge), (9000, hook)):
        script = script.replace(f"http://127.0.0.1:{port}", service.url, 1)
    freshet(script)

    def alerts():
        events = {it["id"]: it for _, body in list(hook.requests) for it in body["events"]}
        return [(event["row"]["id"], event["diff"]) for event in events.values()]

    def calls():
        freshet("REFRESH MATERIALIZED VIEW alerts")
        ((embedded,),) = freshet("SELECT results FROM freshet.models WHERE name = 'mini'")
        return embedded, len(writer.requests), len(judge.requests)

    def edit(old, new):
        """The example's PDFs are not compressed, and an edit of equal length keeps them sound."""
        path, draft = docs / "returns.pdf", freshet.folder / "draft.pdf"
        draft.write_bytes(path.read_bytes().replace(old.encode(), new.encode()))
        draft.replace(path)
        freshet.reaches(f"SELECT count(*) FROM chunks WHERE chunk LIKE '%{new}%'", [(1,)])

    def says(view, word):
        return freshet(f"SELECT answer LIKE '%{word}%' FROM {view} WHERE id = 1") == [(True,)]

    eventually(lambda: sorted(alerts()), [(1, 1), (2, 1)])
    assert freshet("SELECT path FROM unreadable") == [("torn.pdf",)]
    assert says("alerts", "30"), freshet("TABLE answers")
    # Seven chunks and two questions.
    assert calls() == (9, 2, 0)

    edit("five years", "nine years")
    assert calls() == (10, 2, 0)

    edit("30 days", "31 days")
    assert calls() == (11, 3, 1)
    assert says("answers", "31") and says("alerts", "30")

    freshet.crash()
    assert calls() == (11, 3, 1)

    edit("31 days", "90 days")
    assert calls() == (12, 4, 2)
    assert says("alerts", "90")
    assert "30" in json.dumps(judge.requests[1]), "the acceptor compares with what it last accepted"
    eventually(lambda: sorted(alerts()[2:]), [(1, -1), (1, 1)])

    (docs / "shipping.pdf").unlink()
    eventually(lambda: alerts()[4:], [(2, -1)])
    assert freshet("SELECT id FROM answers") == [(1,)]
    assert calls() == (12, 4, 2)
