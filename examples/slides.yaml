# One label for each patient. labels.csv has the columns patient, slide_id and label.
name: kidney-subtype
prompt: The sub-type of this renal cell carcinoma is
input: slides
data:
  table: labels.csv
  slides: slides
  unit: patient
labels:
  CCRCC: clear cell
  PRCC: papillary
  CHRCC: chromophobe
