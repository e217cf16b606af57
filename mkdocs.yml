site_name: padloom
site_dir: build/site
theme: readthedocs
validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn
nav:
  - index.md
  - Tutorial: tutorial.md
  - Guides:
      - Train, predict and evaluate: models.md
      - Load your files: loading.md
      - Records from anywhere: records.md
      - Labels and hold-outs: labels.md
      - Train a language model: language.md
      - Fine-tune with LoRA and TRL: finetuning.md
      - Train a tagger: tags.md
      - Learn from preferences: preference.md
      - Find entities: spans.md
      - Answer questions: qa.md
      - Train a summarizer: seq2seq.md
      - Train on web pages: crawls.md
      - Inspect and check: checking.md
      - Compute each token once: unpad.md
      - Loops, processes and resuming: training.md
      - Share a dataset: sharing.md
      - Build on a cluster: cluster.md
      - Run old loading scripts: scripts.md
      - Add a format: extending.md
      - Migrate from the research loaders: migrating.md
  - Reference:
      - sentence: sentence.md
      - corpus: corpus.md
      - chat: chat.md
      - sentiment: sentiment.md
      - articles: articles.md
      - vectors: vectors.md
      - hbert: hbert.md
      - Raw web pages: pages.md
      - Options: options.md
      - Public calls: api.md
      - Collating: collating.md
      - Files and limits: files.md
      - Performance: performance.md
      - Development: development.md
