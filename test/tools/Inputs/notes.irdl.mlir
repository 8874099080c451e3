irdl.dialect @notes {
  irdl.operation @mark {}
}
