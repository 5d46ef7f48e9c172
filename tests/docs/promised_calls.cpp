// Calls that the manual has shown, and that must therefore go on compiling. Nothing here is run.

#include <fstream>
#include <iostream>

#include <wick/wick.h>

using namespace wick;

// NOLINTBEGIN: each statement shows only that a call compiles, and leaves its result unused.
// clang-format off
extern Device device;
extern nn::Sequential model;
extern optim::Optimizer optimizer;
extern data::Loader loader;
extern int epoch;
extern CUstream_st* s;
extern Tensor x, y, w, b, mean, var, labels, lengths, loss;
extern nn::LSTM lstm;
extern nn::GRU gru;
extern std::vector<Tensor> weights, biases;
extern std::vector<float> values;
extern optim::Scheduler scheduler;
extern optim::GradScaler scaler;
extern data::Dataset dataset;
extern std::shared_ptr<dist::Communicator> job;
extern dist::DistributedDataParallel ddp;
extern Profiler profiler;
extern Profile profile;
extern CapturedStep graph;
extern GradientHook hook;
extern NamedTensors state;
void step();
void ready(const Profile&);

void tensors_calls() {
  Tensor::zeros({2, 3});
  Tensor::full({2}, 7, {.dtype = DType::int64, .device = Device::cuda});
  (void)Tensor::zeros_like(x);
  (void)Tensor::arange(5);
  Tensor::arange(0, 1, 0.1);
  Tensor::linspace(0, 1, 5);
  (void)Tensor::eye(3);
  Tensor::randint(0, 10, {4});
  (void)Tensor::randperm(4);
  batch_randn({4, 8}, {.device = Device::cuda});
  batch_randint(0, 10, {4}, Device::cuda);
  Tensor::from({1, 2, 3, 4}, {2, 2});
  Tensor::wrap(values.data(), {2, 2});
  x.shape();
  x.strides();
  x.size(0);
  x.dtype();
  x.device();
  x.item();
  x.to_vector();
  x.data<float>();
  std::cout << x;
  x[0];
  x.select(1, 3);
  x.slice(1, 1, 7, 2);
  x[0].copy_(y);
  x.view({2, -1});
  x.flatten(1);
  x.transpose(0, 1);
  x.unsqueeze(0);
  x.squeeze(0);
  x.to(Device::cuda);
  x.to(DType::float16);
  x.clone();
  x.contiguous(Layout::channels_last);
  (x + 1) * -y / 2;
  matmul(x, y);
  x.eq(y);
  x.exp();
  x.pow(3);
  maximum(x, y);
  x.clamp(0, 1);
  x.clamp_min(0);
  x.lerp(y, 0.1);
  x.lt(y);
  where(x.gt(0), x, 0);
  x.masked_fill(x.gt(0), 1);
  x.masked_select(x.gt(0));
  x.index_select(0, labels);
  x.gather(1, labels);
  x.scatter_add(1, labels, y);
  x.index({labels, {}, labels});
  x.scatter(1, labels, y);
  x.index_put_({labels}, y);
  x.index_put({labels}, y, true);
  einsum("ij,jk->ik", {x, y});
  x.prod(1);
  x.cumprod(1);
  x.multinomial(5, true);
  x.sum();
  x.mean({2, 3}, true);
  x.argmax(1);
  x.amax({2, 3}, true);
  x.norm(2, false, 1);
  x.var({}, {.correction = 0});
  x.std(1);
  x.cumsum(1);
  { const auto [values, indices] = x.max(1); }
  cat({x, y}, 1);
  x.chunk(2, 1);
  x.flip({2, 3});
  x.roll(1, 0);
  x.repeat({2, 1});
  x.tril();
  (void)linalg::eigh(x);
  x.add_(y, 2);
  x.addcmul_(y, w, 2);
  x.add_(y);
  (void)manual_seed(1);
  (void)set_num_threads(4);
  (void)cuda_available();
  (void)cuda_device_count();
  (void)set_cuda_device(1);
  synchronize(Device::cuda);
  (void)empty_cache();
  memory_allocated(Device::cuda);
  { const CudaStreamGuard guard(s); }
  (void)cuda_stream();
  math_settings().benchmark = true;
}

void autograd_calls() {
  x.requires_grad_();
  x.detach();
  loss.backward();
  loss.backward(0.25);
  y.backward(x);
  x.grad();
  x.grad().defined();
  x.zero_grad();
  { const NoGrad no_grad; }
  (void)grad_enabled();
  { const EnableGrad enable_grad; }
  x.register_hook(hook);
  autograd::grad(loss, {x});
  loss.backward({.retain_graph = true});
  y.retain_grad();
  autograd::gradcheck([](auto& in) { return in[0].exp(); }, {x});
  { const autograd::DetectAnomaly detection; }
  trace(model, {x});
}

void modules_calls() {
  nn::Conv2d(3, 8, {3, 5}, {.stride = 2, .padding = 1, .bias = false});
  nn::Linear(128, 10);
  (void)nn::Flatten();
  nn::Dropout(0.25);
  nn::ConvTranspose2d(8, 3, 4, {.stride = 2});
  nn::Conv1d(3, 8, 5);
  nn::Conv3d(3, 8, {1, 3, 3}, {.padding = nn::kSame});
  nn::LSTM(8, 16, {.num_layers = 2, .batch_first = true});
  { const auto [output, h, c] = lstm(x, {.h = y, .c = w}); }
  { const auto [output, h] = gru(x, {.lengths = lengths}); }
  (void)nn::ReLU();
  nn::LeakyReLU(0.2);
  (void)nn::GELUTanh();
  (void)nn::LayerNorm(8);
  nn::GroupNorm(2, 8);
  (void)nn::LayerNorm2d(8);
  nn::Embedding(100, 8);
  nn::MultiheadAttention(8, 2, {.batch_first = true});
  nn::Upsample({.scale_factor = 2});
  (void)nn::PixelShuffle(2);
  nn::Pad({1, 1, 1, 1});
  nn::Dropout2d(0.1);
  nn::StochasticDepth(0.1);
  nn::MSELoss()(x, y);
  nn::Lambda("Mean", [](Tensor in) { return in.mean(1); });
  nn::init::trunc_normal_(w, {.std = 0.02});
  nn::MaxPool2d(3, {.stride = 2, .padding = 1});
  (void)nn::AvgPool2d(2);
  (void)nn::AdaptiveAvgPool2d(1);
  (void)nn::BatchNorm2d(8);
  nn::BatchNorm1d(8, {.affine = false});
  nn::Sequential{nn::Linear(4, 2), nn::ReLU()};
  (void)nn::Sequential();
  model.append({"fc", nn::Linear(4, 2)});
  (void)model(x);
  model.train();
  model.eval();
  model.to(Device::cuda);
  model.parameters();
  model.named_parameters();
  model.named_buffers();
  model.children();
  std::cout << model;
  model.replace({"fc", nn::Linear(4, 3)});
  model.get_submodule("fc");
  nn::summary(model, x);
  (void)models::resnet18(10);
  (void)nn::deep_copy(model);
  nn::ModuleList(3, [](int) { return nn::Linear(4, 4); });
  { const SkipInitialization skipping; }
}

void functions_calls() {
  nn::conv2d(x, w, {}, {.groups = 2});
  nn::linear(x, w, b);
  nn::conv_transpose2d(x, w, b, {.stride = 2});
  (void)nn::relu(x);
  x = nn::relu(std::move(x));
  nn::dropout(x, 0.25, model.training());
  nn::max_pool2d(x, 2);
  nn::avg_pool2d(x, 2);
  nn::adaptive_avg_pool2d(x, 1);
  nn::batch_norm(x, {.running_mean = mean, .running_var = var, .weight = w, .bias = b});
  nn::max_pool2d_with_indices(x, 3, {.ceil_mode = true});
  nn::interpolate(x, {.size = {8, 8}, .mode = nn::Interpolation::bilinear});
  nn::grid_sample(x, y, {.padding_mode = nn::GridPadding::border});
  nn::pad(x, {1, 1}, {.mode = nn::PadMode::reflect});
  nn::pixel_shuffle(x, 2);
  nn::layer_norm(x, {8}, w, b);
  nn::group_norm(x, 2);
  (void)nn::normalize(x);
  nn::scaled_dot_product_attention(x, y, w, {.is_causal = true});
  nn::embedding(labels, w);
  nn::one_hot(labels, 10);
  nn::mse_loss(x, y);
  data::save_image("x.png", x);
  nn::softmax(x, 1);
  nn::log_softmax(x, 1);
  nn::cross_entropy(x, labels, {.label_smoothing = 0.1});
  nn::nll_loss(x, labels, {.reduction = nn::Reduction::sum});
}

void optimizers_calls() {
  { optim::SGD optimizer(model.parameters(), {.lr = 0.1, .momentum = 0.9}); }
  { optim::Adam optimizer(model.parameters(), {.beta1 = 0.8, .beta2 = 0.99}); }
  { optim::SGD optimizer({{weights, {.lr = 0.1}}, {biases, {.lr = 0.2}}}); }
  optimizer.zero_grad();
  optimizer.step();
  optimizer.set_lr(0.01, 1);
  optimizer.set_max_grad_norm(5);
  optimizer.grad_norm();
}

void schedulers_calls() {
  { optim::StepLR scheduler(optimizer, {.step_size = 10, .gamma = 0.5}); }
  { optim::CosineAnnealingLR scheduler(optimizer, {.t_max = 90}); }
  { optim::OneCycleLR scheduler(optimizer, {.max_lr = 0.1, .total_steps = 90, .linear = true}); }
  { optim::LinearLR scheduler(optimizer, {.steps = 5, .start_factor = 0.1}); }
  { optim::StepLR scheduler(optimizer, {.step_size = 10, .warmup = {.steps = 5}}); }
  { optim::Scheduler scheduler(optimizer, [](int64_t n, double lr) { return optim::Scheduler::Point{lr / (n + 1)}; }); }
  scheduler.step();
  optimizer.lr();
  scheduler.steps();
}

void mixed_precision_calls() {
  { const Autocast autocast(DType::float16); }
  { const Autocast autocast(DType::float32); }
  { optim::GradScaler scaler(Device::cuda, {.init_scale = 1024}); }
  scaler.scale(loss).backward();
  scaler.step(optimizer);
  scaler.current_scale().item();
}

void data_calls() {
  data::load_dataset("cifar10", "data", data::Split::test);
  data::load_image_folder("photos", data::Split::train);
  data::tensor_dataset({{"x", x}, {"labels", labels}});
  data::lazy_dataset(1000, [](int64_t index) { return data::Sample{{"x", x[index]}}; });
  data::LazyOptions{.padding = {{"tokens", -100}}};
  data::LazyOptions{.image = "x", .masks = {{"y", 255}}, .boxes = {"boxes"}, .points = {"joints"}};
  data::Sampling{.selection = {.weights = x, .samples = 500}};
  { data::Loader loader(dataset, {.sampling = {.batch_size = 64, .shuffle = true}}); }
  data::Sampling{.shuffle = true, .rank = job->rank(), .ranks = job->size()};
  { for (const data::Batch& batch : loader.epoch(epoch)) {} }
  dataset.size();
  loader.sampler().batches();
}

void distributed_training_calls() {
  { const auto job = dist::init(); }
  job->rank();
  job->size();
  job->local_rank();
  dist::choose_gpu(*job);
  { dist::DistributedDataParallel ddp(model.named_parameters(), model.named_buffers(), job); }
  { const auto guard = ddp.no_sync(); }
  nn::SyncBatchNorm(8, job);
  nn::convert_sync_batchnorm(model, job);
  job->all_reduce(x, dist::Reduction::sum);
  job->broadcast(x, 0);
  job->barrier();
  job->all_gather(x, y);
  job->start_all_reduce(x, dist::Reduction::sum);
  job->finish();
  job->close();
}

void saving_and_loading_calls() {
  data::save_weights("m.pt", model.state_dict());
  state = data::load_weights("m.pt").tensors;
  model.load_state_dict(state, false);
  optimizer.state_dict();
  optimizer.load_state_dict(state);
  (void)dropout_calls();
  (void)set_dropout_calls(1200);
}

void profiler_calls() {
  { Profiler profiler({.wait = 1, .warmup = 1, .active = 2}, ready); }
  profiler.step();
  { const Range range("load"); }
  profile.table(10);
  std::ofstream("trace.json") << profile.chrome_trace();
}

void cuda_graphs_calls() {
  { CapturedStep graph(step); }
  graph.replay();
}
// clang-format on
// NOLINTEND
