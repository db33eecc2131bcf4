# A stage depends on the source files that it imports, so editing one objective retrains nothing before it.
# tests/pipeline/test_deps.py names any that are missing. `runtime` is in no stage, so it reruns nothing.
stages:
  download:
    desc: Fetch or read the text, and hold some of it out
    cmd: python -m stages.download
    params: [data]
    deps: [
      "${data.path}", stages/download.py,
      src/sproutlm/data/corpus.py, src/sproutlm/data/documents.py, src/sproutlm/data/download.py,
      src/sproutlm/data/files.py, src/sproutlm/data/holdout.py, src/sproutlm/data/records.py,
      src/sproutlm/data/settings.py, src/sproutlm/data/split.py, src/sproutlm/errors.py,
      src/sproutlm/pipeline/stage.py, src/sproutlm/settings.py,
    ]
    outs: [data/corpus]

  train_bpe:
    desc: Learn the tokenizer
    cmd: python -m stages.train_bpe
    params: [tokenizer, model.init_from, model.init_path]
    deps: [
      data/corpus, "${model.init_path}", stages/train_bpe.py,
      src/sproutlm/data/corpus.py, src/sproutlm/data/settings.py, src/sproutlm/data/tokenizer.py,
      src/sproutlm/data/vocabulary.py, src/sproutlm/errors.py, src/sproutlm/model/pretrained.py,
      src/sproutlm/pipeline/stage.py, src/sproutlm/settings.py,
    ]
    outs: [models/tokenizer]

  tokenize_to_bin:
    desc: Encode the corpus into token files
    cmd: python -m stages.tokenize_to_bin
    deps: [
      data/corpus, models/tokenizer, stages/tokenize_to_bin.py,
      src/sproutlm/data/corpus.py, src/sproutlm/data/encode.py, src/sproutlm/data/tokenizer.py,
      src/sproutlm/data/tokens.py, src/sproutlm/errors.py, src/sproutlm/pipeline/stage.py, src/sproutlm/settings.py,
    ]
    outs: [data/tokens]

  pretrain:
    desc: Train the base model
    cmd: python -m stages.pretrain
    params: [seed, model, pretrain]
    deps: [
      data/tokens, models/tokenizer, "${model.init_path}", stages/pretrain.py,
      src/sproutlm/data/order.py, src/sproutlm/data/tokenizer.py, src/sproutlm/data/tokens.py, src/sproutlm/errors.py,
      src/sproutlm/generate, src/sproutlm/model, src/sproutlm/objectives/pretrain.py,
      src/sproutlm/objectives/pretrain_settings.py, src/sproutlm/pipeline/launch.py, src/sproutlm/pipeline/results.py,
      src/sproutlm/pipeline/scratch.py, src/sproutlm/pipeline/stage.py, src/sproutlm/pipeline/training.py,
      src/sproutlm/settings.py, src/sproutlm/train,
    ]
    outs: [models/pretrain]
    metrics:
      - metrics/pretrain.json: {cache: false}
    plots:
      - metrics/curves/pretrain.csv: {cache: false, x: step, y: loss, title: pretrain training loss}
      - metrics/curves/pretrain_val.csv: {cache: false, x: step, y: val_loss, title: pretrain held-out loss}

  sft:
    desc: Learn from demonstrations
    cmd: python -m stages.sft
    params: [seed, sft]
    deps: [
      models/pretrain, data/corpus, data/tokens, "${sft.path}", stages/sft.py,
      src/sproutlm/data/conversations.py, src/sproutlm/data/corpus.py, src/sproutlm/data/examples.py,
      src/sproutlm/data/files.py, src/sproutlm/data/holdout.py, src/sproutlm/data/order.py,
      src/sproutlm/data/records.py, src/sproutlm/data/tokenizer.py, src/sproutlm/data/tokens.py,
      src/sproutlm/errors.py, src/sproutlm/generate, src/sproutlm/model, src/sproutlm/objectives/dataset.py,
      src/sproutlm/objectives/packing.py, src/sproutlm/objectives/post.py, src/sproutlm/objectives/post_settings.py,
      src/sproutlm/objectives/pretrain.py, src/sproutlm/objectives/pretrain_settings.py,
      src/sproutlm/objectives/replay.py, src/sproutlm/objectives/sft.py, src/sproutlm/pipeline/launch.py,
      src/sproutlm/pipeline/post_training.py, src/sproutlm/pipeline/results.py, src/sproutlm/pipeline/scratch.py,
      src/sproutlm/pipeline/stage.py, src/sproutlm/pipeline/training.py, src/sproutlm/settings.py,
      src/sproutlm/tasks/arithmetic.py, src/sproutlm/tasks/catalog.py, src/sproutlm/tasks/repetition.py,
      src/sproutlm/tasks/sentence.py, src/sproutlm/tasks/settings.py, src/sproutlm/tasks/story.py,
      src/sproutlm/tasks/task.py, src/sproutlm/train,
    ]
    outs: [models/sft]
    metrics:
      - metrics/sft.json: {cache: false}
    plots:
      - metrics/curves/sft.csv: {cache: false, x: step, y: loss, title: sft training loss}
      - metrics/curves/sft_val.csv: {cache: false, x: step, y: val_loss, title: sft held-out loss}

  dpo:
    desc: Learn from preference pairs
    cmd: python -m stages.dpo
    params: [seed, dpo]
    deps: [
      models/sft, data/corpus, data/tokens, "${dpo.path}", stages/dpo.py,
      src/sproutlm/data/conversations.py, src/sproutlm/data/corpus.py, src/sproutlm/data/examples.py,
      src/sproutlm/data/files.py, src/sproutlm/data/holdout.py, src/sproutlm/data/order.py,
      src/sproutlm/data/records.py, src/sproutlm/data/tokenizer.py, src/sproutlm/data/tokens.py,
      src/sproutlm/errors.py, src/sproutlm/generate, src/sproutlm/model, src/sproutlm/objectives/dataset.py,
      src/sproutlm/objectives/dpo.py, src/sproutlm/objectives/dpo_settings.py, src/sproutlm/objectives/packing.py,
      src/sproutlm/objectives/post.py, src/sproutlm/objectives/post_settings.py, src/sproutlm/objectives/pretrain.py,
      src/sproutlm/objectives/pretrain_settings.py, src/sproutlm/objectives/replay.py,
      src/sproutlm/pipeline/launch.py, src/sproutlm/pipeline/post_training.py, src/sproutlm/pipeline/results.py,
      src/sproutlm/pipeline/scratch.py, src/sproutlm/pipeline/stage.py, src/sproutlm/pipeline/training.py,
      src/sproutlm/settings.py, src/sproutlm/tasks/arithmetic.py, src/sproutlm/tasks/catalog.py,
      src/sproutlm/tasks/repetition.py, src/sproutlm/tasks/sentence.py, src/sproutlm/tasks/settings.py,
      src/sproutlm/tasks/story.py, src/sproutlm/tasks/task.py, src/sproutlm/train,
    ]
    outs: [models/dpo]
    metrics:
      - metrics/dpo.json: {cache: false}
    plots:
      - metrics/curves/dpo.csv: {cache: false, x: step, y: loss, title: dpo training loss}
      - metrics/curves/dpo_val.csv: {cache: false, x: step, y: val_loss, title: dpo held-out loss}

  grpo:
    desc: Learn from rewards
    cmd: python -m stages.grpo
    params: [seed, grpo]
    deps: [
      models/dpo, data/corpus, data/tokens, "${grpo.path}", "${grpo.reward_path}", stages/grpo.py,
      src/sproutlm/data/conversations.py, src/sproutlm/data/corpus.py, src/sproutlm/data/examples.py,
      src/sproutlm/data/files.py, src/sproutlm/data/holdout.py, src/sproutlm/data/order.py,
      src/sproutlm/data/records.py, src/sproutlm/data/tokenizer.py, src/sproutlm/data/tokens.py,
      src/sproutlm/errors.py, src/sproutlm/generate, src/sproutlm/model, src/sproutlm/objectives/dataset.py,
      src/sproutlm/objectives/grpo.py, src/sproutlm/objectives/grpo_settings.py, src/sproutlm/objectives/packing.py,
      src/sproutlm/objectives/post.py, src/sproutlm/objectives/post_settings.py, src/sproutlm/objectives/pretrain.py,
      src/sproutlm/objectives/pretrain_settings.py, src/sproutlm/objectives/prompts.py,
      src/sproutlm/objectives/replay.py, src/sproutlm/pipeline/launch.py, src/sproutlm/pipeline/post_training.py,
      src/sproutlm/pipeline/results.py, src/sproutlm/pipeline/scratch.py, src/sproutlm/pipeline/stage.py,
      src/sproutlm/pipeline/training.py, src/sproutlm/settings.py, src/sproutlm/tasks, src/sproutlm/train,
    ]
    outs: [models/grpo]
    metrics:
      - metrics/grpo.json: {cache: false}
    plots:
      - metrics/curves/grpo.csv: {cache: false, x: step, y: reward, title: grpo training reward}
      - metrics/curves/grpo_val.csv: {cache: false, x: step, y: val_reward, title: grpo held-out reward}

  eval:
    desc: Score the four models and write the report
    cmd: python -m stages.eval
    params: [seed, eval, sft, dpo, grpo]
    deps: [
      models/pretrain, models/sft, models/dpo, models/grpo, data/corpus, data/tokens, metrics/curves/pretrain.csv,
      metrics/curves/pretrain_val.csv, metrics/curves/sft.csv, metrics/curves/sft_val.csv, metrics/curves/dpo.csv,
      metrics/curves/dpo_val.csv, metrics/curves/grpo.csv, metrics/curves/grpo_val.csv, "${sft.path}", "${dpo.path}",
      "${grpo.path}", "${grpo.reward_path}", "${eval.choices_path}", stages/eval.py,
      src/sproutlm/data/conversations.py, src/sproutlm/data/corpus.py, src/sproutlm/data/examples.py,
      src/sproutlm/data/files.py, src/sproutlm/data/holdout.py, src/sproutlm/data/order.py,
      src/sproutlm/data/records.py, src/sproutlm/data/tokenizer.py, src/sproutlm/data/tokens.py,
      src/sproutlm/errors.py, src/sproutlm/evaluate, src/sproutlm/generate, src/sproutlm/model,
      src/sproutlm/objectives/dataset.py, src/sproutlm/objectives/dpo.py, src/sproutlm/objectives/dpo_settings.py,
      src/sproutlm/objectives/grpo_settings.py, src/sproutlm/objectives/packing.py, src/sproutlm/objectives/post.py,
      src/sproutlm/objectives/post_settings.py, src/sproutlm/objectives/pretrain.py,
      src/sproutlm/objectives/pretrain_settings.py, src/sproutlm/objectives/prompts.py,
      src/sproutlm/objectives/sft.py, src/sproutlm/pipeline/stage.py, src/sproutlm/settings.py, src/sproutlm/tasks,
      src/sproutlm/train/objective.py, src/sproutlm/train/progress.py, src/sproutlm/train/settings.py,
      src/sproutlm/train/world.py,
    ]
    outs: [metrics/report.html]
    metrics:
      - metrics/eval.json: {cache: false}
