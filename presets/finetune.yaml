# SmolLM2-135M-Instruct at gentle rates. Set sft.path, dpo.path or grpo.path; a stage with no data passes it through.
tokenizer: {kind: null, vocab_size: null}
model:
  {init_from: HuggingFaceTB/SmolLM2-135M-Instruct, block_size: 1024, n_layer: null, n_head: null, n_embd: null,
   pos_encoding: null, norm: null, mlp: null, qk_norm: null, tie_embeddings: null, init: null}
pretrain:
  <<: &gentle {optimizer: adamw, muon_lr: 0.0005, warmup_iters: 10, weight_decay: 0.0, eval_interval: 25}
  max_iters: 0 # raise it to go on pretraining on data.path
  batch_size: 2
  grad_accum_steps: 4
  learning_rate: 0.00005
  val_tokens: 8192
  final_val_tokens: 8192
sft: {<<: *gentle, max_iters: 100, batch_size: 8, learning_rate: 0.0001, replay_windows: 0, val_examples: 64}
dpo: {<<: *gentle, max_iters: 100, batch_size: 8, learning_rate: 0.00001, replay_windows: 0, val_examples: 64, beta: 0.1}
grpo:
  {<<: *gentle, max_iters: 100, batch_size: 4, learning_rate: 0.000005, replay_windows: 0, val_examples: 32, beta: 0.04,
   temperature: 1.0, max_new_tokens: 256}
eval: {examples: 100, val_tokens: 8192, max_new_tokens: 64, batch_size: 8}
