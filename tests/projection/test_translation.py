from types import SimpleNamespace

import pytest

import softtrees
from softtrees import SoftTreesError
from softtrees.commands import translate
from softtrees.commands.translate import TranslateArguments
from softtrees.projection import translation
from softtrees.projection.translation import Translator, build_language_prompt, find_drop_reason
from softtrees.utils.devices import ComputeConfig
from tests.support import tiny
from tests.support.checks import read_rows

SOURCES = [line.split("\t")[0] for line in tiny.SAMPLE_BITEXT.read_text().splitlines()]


@pytest.fixture(scope="module")
def translator(session_directory):
    return tiny.save_translator(session_directory / "translator")


def build_prompt_fields(tokens, tgt, model_type="other", **config):
    tokenizer = SimpleNamespace(get_vocab=lambda: {token: index for index, token in enumerate(tokens)}, src_lang=None)
    prompt = build_language_prompt(tokenizer, SimpleNamespace(model_type=model_type, **config), "en", tgt)
    return tokenizer.src_lang, prompt.prefix, dict(prompt.generation_options), set(prompt.wrong_language_ids)


def test_build_language_prompt_each_family_selects_its_languages():
    forced_options = {"forced_bos_token_id": 1}
    assert build_prompt_fields(["__en__", "__tr__"], "tr") == ("en", "", forced_options, {0})
    assert build_prompt_fields(["eng_Latn", "tur_Latn"], "tr") == ("eng_Latn", "", forced_options, {0})
    assert build_prompt_fields(["en_XX", "tr_TR"], "tr") == ("en_XX", "", forced_options, {0})
    assert build_prompt_fields([">>aze<<", ">>tur<<"], "tr") == (None, ">>tur<< ", {}, {0})
    assert build_prompt_fields(["<2az>", "<2tr>"], "tr", "t5") == (None, "<2tr> ", {}, {0})
    assert build_prompt_fields([], "de", "t5") == (None, "translate English to German: ", {}, set())
    assert build_prompt_fields([], "de", "marian") == (None, "", {}, set())


def test_build_language_prompt_missing_or_ambiguous_language_raises():
    with pytest.raises(SoftTreesError, match="zho_Hans and zho_Hant"):
        build_prompt_fields(["eng_Latn", "zho_Hans", "zho_Hant"], "zh")
    with pytest.raises(SoftTreesError, match="does not know"):
        build_prompt_fields(["__en__"], "tr")
    with pytest.raises(SoftTreesError, match="knows only en to de"):
        build_prompt_fields([], "tr", "t5", task_specific_params={"translation_en_to_de": {}})


M2M100 = [f"__{code}__" for code in "en tl no sr zh pt jv ns he".split()]
NLLB = "eng_Latn tgl_Latn nob_Latn nno_Latn quy_Latn srp_Cyrl zho_Hans zho_Hant pes_Arab prs_Arab".split()
MADLAD = [f"<2{code}>" for code in "en fil no hi hi_Latn fr fr_CA zh zh_Hant".split()]


def get_target_token(tokens, code):
    _, prefix, generation_options, _ = build_prompt_fields(tokens, code)
    return prefix.strip() or tokens[generation_options["forced_bos_token_id"]]


@pytest.mark.parametrize(
    ("tokens", "expected"),
    [
        (M2M100, {"tl": "__tl__", "fil": "__tl__", "nb": "__no__", "nob": "__no__", "nso": "__ns__", "iw": "__he__"}),
        (M2M100, {"sr_Cyrl": "__sr__", "zh-Hans": "__zh__", "PT": "__pt__"}),
        (NLLB, {"tl": "tgl_Latn", "fil": "tgl_Latn", "no": "nob_Latn", "nb": "nob_Latn", "qu": "quy_Latn"}),
        (NLLB, {"zh-Hant": "zho_Hant", "sr": "srp_Cyrl", "fa": "pes_Arab", "fa-AF": "prs_Arab"}),
        (MADLAD, {"tl": "<2fil>", "hin": "<2hi>", "hi-latn": "<2hi_Latn>", "fr-CA": "<2fr_CA>", "fra": "<2fr>"}),
    ],
)
def test_build_language_prompt_equivalent_code_selects_the_models_token(tokens, expected, caplog):
    assert {code: get_target_token(tokens, code) for code in expected} == expected
    assert not caplog.text


@pytest.mark.parametrize(("tokens", "code"), [(NLLB, "sr_Latn"), (M2M100, "sr-Latn"), (M2M100, "zh-TW")])
def test_build_language_prompt_different_script_raises(tokens, code):
    with pytest.raises(SoftTreesError, match=f"has {code} only as"):
        build_prompt_fields(tokens, code)


def test_build_language_prompt_t5_with_script_raises():
    with pytest.raises(SoftTreesError, match="has sr_Latn only as sr"):
        build_prompt_fields([], "sr_Latn", "t5")


def test_build_language_prompt_region_selects_the_script_or_warns(caplog):
    assert get_target_token(NLLB, "zh-TW") == "zho_Hant"
    assert get_target_token(M2M100, "pt-BR") == "__pt__"
    assert "has no pt-BR, so its pt is used" in caplog.text


@pytest.fixture
def files(translator):
    return {path.name: path.read_bytes() for path in translator.iterdir()}


def test_translator_default_model_loads_its_fixed_revision_offline_too(hub, files, monkeypatch):
    name = TranslateArguments.translator
    repo = hub.add_repo("model", name, False, files)
    repo.history.append({"config.json": files["config.json"], "pytorch_model.bin": b"a pickle"})
    assert name in translation.DEFAULT_REVISIONS
    monkeypatch.setitem(translation.DEFAULT_REVISIONS, name, repo.get_commit_id(1))
    assert Translator(name, "en", "de", ComputeConfig.select()).revision == repo.get_commit_id(1)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert Translator(name, "en", "de", ComputeConfig.select()).revision == repo.get_commit_id(1)


def test_translator_main_branch_loads_again_offline(hub, files, monkeypatch):
    repo = hub.add_repo("model", "maker/plain", False, files)
    online = Translator("maker/plain", "en", "de", ComputeConfig.select())
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert Translator("maker/plain", "en", "de", ComputeConfig.select()).revision == repo.get_commit_id()
    assert online.revision == repo.get_commit_id()


def test_translator_converted_weights_record_the_pull_request_commit(hub, files):
    repo = hub.add_repo(
        "model", "maker/pickled", False, {"config.json": files["config.json"], "pytorch_model.bin": b"x"}
    )
    with pytest.raises(SoftTreesError, match="has no safetensors"):
        Translator("maker/pickled", "en", "de", ComputeConfig.select())
    repo.converted_files = files
    assert (
        Translator("maker/pickled", "en", "de", ComputeConfig.select()).revision
        == repo.resolve_revision("refs/pr/1")[0]
        != repo.get_commit_id()
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [("a b c d x", "copied"), ("a b c x y", None), ("x x y y z", "repeated"), ("x x y z", None), ("...", "blank")],
)
def test_find_drop_reason_each_filter_returns_its_reason(text, expected):
    assert find_drop_reason("a b c d e", text, "en", "de") == expected


def test_translator_wrong_language_token_drops_the_translation(translator):
    model = Translator(translator, "en", "de", ComputeConfig.select())
    model.prompt = type(model.prompt)(model.prompt.prefix, wrong_language_ids=frozenset([0]))  # Every output has <s>.
    assert model(SOURCES[:1])[0][1] == "wrong_language"


def test_translate_stopped_run_resumes_with_the_same_output(translator, write_file, tmp_path, monkeypatch):
    text = write_file("en.txt", "\n".join([*SOURCES, "", "dog " * 500]))
    options = {"src": "en", "tgt": "de", "translator": translator}
    monkeypatch.setattr(translate, "CHUNK_SENTENCE_COUNT", 10)
    uninterrupted = softtrees.translate(text, **options, out=tmp_path / "whole.tsv")
    assert uninterrupted.kept > 30
    assert uninterrupted.kept + sum(uninterrupted.dropped.values()) == 42
    assert uninterrupted.dropped["blank"] == 1
    assert uninterrupted.dropped["too_long"] == 1

    calls = []
    original_call = Translator.__call__

    def interrupt_third_call(self, sentences):
        calls.append(sentences)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return original_call(self, sentences)

    monkeypatch.setattr(Translator, "__call__", interrupt_third_call)
    with pytest.raises(KeyboardInterrupt):
        softtrees.translate(text, **options, out=tmp_path / "broken.tsv")
    assert not (tmp_path / "broken.tsv").exists()
    assert (
        softtrees.translate(text, **options, out=tmp_path / "broken.tsv").path.read_text()
        == uninterrupted.path.read_text()
    )
    assert len(calls) == 6


def test_translate_treebank_output_projects_its_gold_trees(translator, treebank, encoder, project, tmp_path):
    translated = softtrees.translate(treebank, src="en", tgt="de", translator=translator, out=tmp_path / "de.tsv")
    projected = project(bitext=[treebank, translated.path], parser="gold", aligner=encoder)
    assert len(read_rows(projected.path)) == translated.kept > 0


def test_translate_edited_output_or_different_pair_raises_before_loading(translator, write_file, tmp_path, monkeypatch):
    text = write_file("en.txt", SOURCES[0])
    out = tmp_path / "out.tsv"
    options = {"src": "en", "tgt": "de", "translator": translator, "out": out}
    softtrees.translate(text, **options)
    assert softtrees.translate(write_file("en.txt", "\n".join(SOURCES[:3])), **options).kept > 1
    monkeypatch.setattr("softtrees.projection.translation.Translator", None)
    with pytest.raises(SoftTreesError, match="not an unedited result"):
        softtrees.translate(text, **options | {"tgt": "nl"})
    out.write_text(edited := out.read_text() + "mine\tmeins\n")
    for file in (out, write_file("notes.txt", "my notes")):
        with pytest.raises(SoftTreesError, match="not an unedited result"):
            softtrees.translate(text, **options | {"out": file})
    assert out.read_text() == edited


def test_translate_manual_translation_as_output_is_unchanged(translator, write_file, tmp_path):
    text = write_file("en.txt", SOURCES[0])
    manual_file = write_file("mine.tsv", f"{SOURCES[0]}\tmeine\n")
    with pytest.raises(SoftTreesError, match="not an unedited result"):
        softtrees.translate(text, src="en", tgt="de", translator=translator, out=manual_file)
    assert sorted(tmp_path.iterdir()) == [text, manual_file]
    assert manual_file.read_text() == f"{SOURCES[0]}\tmeine\n"
