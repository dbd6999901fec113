# Tiles in class folders beside this file: tiles/benign/…, tiles/tumour/…
name: colon-status
prompt: The status of this colon tissue is
aliases: [colon cancer screening]
backbone: small
data:
  folder: tiles
labels:
  benign: benign tissue
  tumour: adenocarcinoma
benign: [benign]
