# outlines/ has NAME.geojson or NAME.xml for each slide. patients.csv has the columns slide and patient.
name: colon-regions
prompt: The type of this colon tissue is
data:
  slides: slides
  annotations: outlines
  table: patients.csv
labels:
  Normal: benign glands
  Stroma: stroma
  Tumor: adenocarcinoma
benign: [Normal, Stroma]
