/* The native half of Chains.down, which works for a while and then calls back. */
#include <jni.h>

__attribute__((noinline)) static jlong grind(jlong x)
{
	for (volatile int i = 0; i < 5000; i++)
		x += i;
	return x;
}

JNIEXPORT jlong JNICALL Java_shop_Chains_down(JNIEnv *env, jclass chains, jlong x)
{
	static jmethodID up;
	if (!up)
		up = (*env)->GetStaticMethodID(env, chains, "up", "(J)J");
	return (*env)->CallStaticLongMethod(env, chains, up, grind(x)) + 1;
}
