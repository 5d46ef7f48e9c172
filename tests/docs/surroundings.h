#pragma once

// What a sample of the manual may use without declaring it. See samples.py.

#include <iostream>

#include <wick/wick.h>

using namespace wick;

extern Device device;
extern nn::Sequential model;
extern optim::Optimizer optimizer;
extern data::Loader loader;
extern int epoch;
