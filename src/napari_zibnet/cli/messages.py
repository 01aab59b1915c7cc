"""The command-line text for each `Remedy`."""

from ..errors import Remedy

REMEDY_MESSAGES = {
    Remedy.OVERWRITE: "--overwrite replaces it.",
    Remedy.CHOOSE_CONFLICT_POLICY: "Choose --overwrite or --keep.",
    Remedy.SPECIFY_VIDEO: "Name the video with --video.",
    Remedy.SPECIFY_RATE: "Give that rate with --fps.",
    Remedy.SPECIFY_IMAGE_SEQUENCE_FPS: "Say with --fps how many pictures make one second.",
    Remedy.CHOOSE_OTHER_NAME: "Add it under another name (--name or --number-duplicates).",
    Remedy.CREATE_PROJECT: "`zibnet init` makes one.",
    Remedy.RESTORE_BACKUP: "`zibnet restore PROJECT` brings back its latest backup.",
    Remedy.RETRAIN: "Label some seconds and run `zibnet train`.",
    Remedy.INSTALL_BACKBONE_WEIGHTS: (
        "On a connected machine, run `zibnet weights --out FOLDER`; bring that folder here and run "
        "`zibnet weights --install FOLDER`, or set ZIBNET_WEIGHTS to it."
    ),
    Remedy.PROVIDE_ALEXNET_WEIGHTS: (
        "Fetch torchvision's alexnet-owt-7be5be79.pth on a connected machine, and name it with --alexnet-weights."
    ),
    Remedy.EXTEND_VIDEO: "`zibnet add PROJECT FILE --extend` takes the longer file, and keeps the labels.",
    Remedy.ACCEPT_DRAFT_LOSS: "Add --yes to go ahead.",
    Remedy.IGNORE_FIELD: "If it changes none, remove it or import with --ignore and its name.",
    Remedy.SPECIFY_TOOLS: "Choose the tools with --tools A,B, or keep rows with empty cells with --partly-reviewed.",
    Remedy.REVIEW_OUT_OF_BODY: (
        "To approve them, open the video in the window and press V. `zibnet approve PROJECT VIDEO` approves frames "
        "that you have checked in another way."
    ),
}
