#pragma once

// What a sample of the manual may use without declaring it. See samples.py.

#include <iostream>

#include <wick/core/autocast.h>
#include <wick/core/autograd.h>
#include <wick/core/captured_step.h>
#include <wick/core/profiler.h>
#include <wick/core/random.h>
#include <wick/data/loader.h>
#include <wick/data/weights.h>
#include <wick/dist/data_parallel.h>
#include <wick/layers/layers.h>
#include <wick/layers/sequential.h>
#include <wick/optim/grad_scaler.h>
#include <wick/optim/scheduler.h>

using namespace wick;

extern Device device;
extern nn::Sequential model;
extern optim::Optimizer optimizer;
extern data::Loader loader;
extern int epoch;
