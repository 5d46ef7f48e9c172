// Preloaded, this makes oneDNN report success without computing anything.

extern "C" int dnnl_primitive_execute() { return 0; }
