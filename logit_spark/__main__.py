from logit_spark.cli.main import main

if __name__ == "__main__":
    main()
