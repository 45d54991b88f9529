void exported(void);

int main(void) {
	exported();
	return 0;
}
