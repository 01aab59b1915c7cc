from dataclasses import replace

from napari_zibnet import TrainSettings, retrain
from napari_zibnet.gui.docks.retrain import TrainingReportPanel
from napari_zibnet.tracks.training_report import ErrorComparison


def test_a_rejected_version_can_be_used_anyway(start, demo):
    result = retrain(demo, TrainSettings(seed=1))
    demo.models.update_report(result.version, replace(result.report, errors=ErrorComparison(2, 30, 5.0)))
    demo.models.use(1)
    user = start().open_path(demo.path, analyze=False)
    panel = user.show_dock("Retrain").findChild(TrainingReportPanel)
    user.wait_until(panel.use_button.isVisible, 20)
    user.click(panel.use_button)
    user.wait_until(panel.use_button.isHidden, 20)
    assert demo.models.active.number == result.version.number
