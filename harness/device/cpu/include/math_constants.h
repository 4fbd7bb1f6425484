#pragma once

#define CUDART_INF_F __builtin_inff()
#define CUDART_NAN_F __builtin_nanf("")
#define CUDART_MAX_NORMAL_F __FLT_MAX__
#define CUDART_INF __builtin_inf()
#define CUDART_NAN __builtin_nan("")
#define CUDART_PI 3.14159265358979323846
#define CUDART_LN2 0.69314718055994530942
#define CUDART_L2E 1.44269504088896340736
#define CUDART_PI_F float(CUDART_PI)
#define CUDART_LN2_F float(CUDART_LN2)
#define CUDART_L2E_F float(CUDART_L2E)
