# The classic TinyStories recipe: a 13.8M-parameter Llama and plain AdamW. Wants a GPU.
data:
  downloads:
    - url: hf://datasets/roneneldan/TinyStories@f54c09fd23315a6f9c86f9dc80f725de7d8f9c64/TinyStoriesV2-GPT4-train.txt
      sha256: 6418d412de72888f52b5142c761ac21a582f7d1166f0bfbdb5f03ccfdec90443
    - url: hf://datasets/roneneldan/TinyStories@f54c09fd23315a6f9c86f9dc80f725de7d8f9c64/TinyStoriesV2-GPT4-valid.txt
      sha256: 6874bae9a4c1a4e7edcf0e53b86c17817e9cf881fc75ff2368da457b80c0585d
      held_out: true
tokenizer: {vocab_size: 8192}
model: {n_layer: 6, n_head: 6, n_embd: 384, block_size: 512, qk_norm: false, init: scaled}
pretrain:
  max_iters: 5000
  batch_size: 12
  grad_accum_steps: 4
  optimizer: adamw
  learning_rate: 0.0003
  min_lr: 0.00003
  warmup_iters: 200
  schedule: cosine
  decay_fraction: 1.0
  eval_interval: 250
  keep_best: false
  windows: random
  val_tokens: 307200 # 50 batches
# The recipe ends with pretraining. These carry its optimizer through the other stages.
sft: {optimizer: adamw, learning_rate: 0.0003}
dpo: {optimizer: adamw, learning_rate: 0.00005}
grpo: {optimizer: adamw, learning_rate: 0.00005}
