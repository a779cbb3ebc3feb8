import streamlit as st

from pages import _forms, _lists, _results, _sides, _widgets
from shardlens import Overlap, wording
from shardlens.commands.registry import COMMANDS

_MOST_DRAWN = 200  # matches; the download has them all


def show_matches(found: Overlap) -> None:
    for match in found.matches[:_MOST_DRAWN]:
        item_file, shard = (wording.short_names([path.rstrip("/")])[0] for path in (match.item_path, match.path))
        item = f"Item {match.item:,} of {item_file}, found in {wording.count(match.item_documents, 'document')}"
        document = f"Document {match.document:,} of {shard}, sharing {wording.count(match.words, 'word')}"
        _sides.show(_sides.Side(item, match.in_item), _sides.Side(document, match.in_document))


_widgets.header("Overlap", "Is a benchmark, or a validation set, in this data?")
command = COMMANDS["overlap"]
source = _forms.source(command, "Shard or folder")
call = _forms.completed(command, _forms.fields(command, **source, **_lists.UNSAVED), "compare")
found: Overlap = _results.read(call, "Comparing")
listed = min(len(found.matches), _MOST_DRAWN)
is_clear = not (found.found or found.warnings or found.boilerplate_items)
detail = f"Of {found.count:,} matches, {listed:,} are listed." * (found.count > listed)
_widgets.banner("ok" if is_clear else "warning", found.headline, detail)
_widgets.remarks_on(found)
if found.boilerplate:
    examples = (f"In {it.documents:,}: {wording.one_line(it.text[:200])}" for it in found.boilerplate_examples)
    _widgets.remarks("Boilerplate", [found.on_boilerplate, *examples], "note")
if found.found:
    with st.container(horizontal=True, vertical_alignment="center"):
        _lists.to_select(call, {"drop_overlap": call.values["other"]}, primary=True)
        _widgets.download_csv(
            "overlap", _widgets.columns_of(found.matches, "item", "path", "document", "words", "text")
        )
    saving = st.container()
    show_matches(found)
    with saving:
        _lists.saving(call)
