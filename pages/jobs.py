from pages import _jobs, _widgets

_widgets.header("Jobs", "Each runs in a process of its own, so you can close the browser or restart the app.")
if not _jobs.live_cards():
    _widgets.banner(
        "note", "No jobs yet.", "Start one from Repair, Retokenize, Convert or Tokenize, or from the command line."
    )
