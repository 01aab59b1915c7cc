name: napari-zibnet
# The same as the name: napari titles a dock by one from its menu and by the other from code,
# and would open it twice if they differed.
display_name: napari-zibnet
categories: [Annotation, IO]
contributions:
  commands:
    - id: napari-zibnet.timeline
      title: Label tools in video
      python_name: napari_zibnet.gui.docks.timeline:TimelineDock
    - id: napari-zibnet.study
      title: Videos, review and tools
      python_name: napari_zibnet.gui.docks.study:StudyDock
    - id: napari-zibnet.retrain
      title: Retrain the model
      python_name: napari_zibnet.gui.docks.retrain:RetrainDock
    - id: napari-zibnet.read_video
      title: Read a video lazily, with exact frames
      python_name: napari_zibnet.gui.reader:get_reader
  widgets:
    - command: napari-zibnet.timeline
      display_name: Timeline
      default_dock_area: bottom
    - command: napari-zibnet.study
      display_name: Study
    - command: napari-zibnet.retrain
      display_name: Retrain
  readers:
    - command: napari-zibnet.read_video
      accepts_directories: false # napari would count it as a reader of every directory, Zarr stores included
      filename_patterns:
        ["*.mp4", "*.m4v", "*.mov", "*.mkv", "*.webm", "*.avi", "*.wmv", "*.asf", "*.mpg", "*.mpeg", "*.vob",
         "*.ts", "*.mts", "*.m2ts", "*.flv", "*.mxf", "*.ogv", "*.3gp", "*.mj2", "*.dv", "*.y4m", "*.h264", "*.264",
         "*.h265", "*.265", "*.hevc", "*.m2v", "*.dcm", "*.dicom"]
