int use_cogo(void);

int main(void)
{
    return use_cogo();
}
